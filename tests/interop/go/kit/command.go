package kit

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"

	"google.golang.org/grpc"
)

const cardPath = "/.well-known/agent-card.json"

const synopsis = `usage: agent --port P --binding B
       client --url BASE --binding B [--secured-url BASE] [--only NAME...] [--skip NAME...] [--extra] [--webhook-port P]
              [--grpc-address HOST:PORT] [--grpc-agent NAME]`

// Handlers are the parts of an agent's server.
type Handlers struct {
	Calls, Card, SecuredCard http.Handler
	// Register takes the place of Calls for gRPC.
	Register func(*grpc.Server)
}

// Peer is the agent and the client of one SDK line on one binding.
type Peer struct {
	Agent  func(url string) Handlers
	Client SDK
}

// options maps each option to the words that follow it.
type options map[string][]string

func (o options) required(name string) string {
	if len(o[name]) != 1 {
		usage(synopsis)
	}
	return o[name][0]
}

func (o options) optional(name, fallback string) string {
	if _, given := o[name]; !given {
		return fallback
	}
	return o.required(name)
}

func parse(words []string) options {
	parsed, name := options{}, ""
	for _, word := range words {
		if option, found := strings.CutPrefix(word, "--"); found {
			name, parsed[option] = option, nil
		} else {
			parsed[name] = append(parsed[name], word)
		}
	}
	return parsed
}

func usage(problem string) {
	fmt.Fprintln(os.Stderr, problem)
	os.Exit(2)
}

// Main runs the role that the command line names, with the peer of the binding that it names.
func Main(peers map[string]Peer) {
	args := parse(os.Args[1:])
	peer, found := peers[args.required("binding")]
	if !found {
		usage("this SDK line has no such binding")
	}
	var err error
	switch args.required("") {
	case "agent":
		err = serve(peer, args.required("binding"), net.JoinHostPort(host, args.required("port")))
	case "client":
		err = runScenarios(peer.Client, args)
	default:
		usage(synopsis)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// serve answers HTTP at the address. gRPC takes any free port, which the cards name.
func serve(peer Peer, binding, address string) error {
	var handlers Handlers
	routes := http.NewServeMux()
	if binding == "grpc" {
		listener, server := got(net.Listen("tcp", net.JoinHostPort(host, "0"))), grpc.NewServer()
		handlers = peer.Agent(listener.Addr().String())
		handlers.Register(server)
		go server.Serve(listener)
	} else {
		handlers = peer.Agent("http://" + address)
		routes.Handle("/", handlers.Calls)
	}
	routes.Handle(cardPath, handlers.Card)
	routes.Handle("/secured"+cardPath, handlers.SecuredCard)
	return http.ListenAndServe(address, routes)
}
