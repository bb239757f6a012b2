// This program is the agent and the client of the SDK's 1.0 line.
package main

import (
	"encoding/json"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2aclient"
	"github.com/a2aproject/a2a-go/v2/a2aclient/agentcard"
	a2agrpc "github.com/a2aproject/a2a-go/v2/a2agrpc/v1"
	"github.com/a2aproject/a2a-go/v2/a2asrv"

	"interop/kit"
	"interop/stack"
)

func readPush(body []byte) (a2a.Event, error) {
	var push a2a.StreamResponse
	err := json.Unmarshal(body, &push)
	return push.Event, err
}

func main() {
	jsonrpc := stack.Dialect{
		Version:     a2a.Version,
		Binding:     a2a.TransportProtocolJSONRPC,
		Serve:       stack.OverHTTP(a2asrv.NewJSONRPCHandler),
		CardHandler: a2asrv.NewStaticAgentCardHandler,
		Transport:   func(n kit.Network) a2aclient.FactoryOption { return a2aclient.WithJSONRPCTransport(n.Web()) },
		ParseCard:   agentcard.DefaultCardParser,
		ReadPush:    readPush,
	}
	rest := jsonrpc
	rest.Binding, rest.Serve = a2a.TransportProtocolHTTPJSON, stack.OverHTTP(a2asrv.NewRESTHandler)
	rest.Transport = func(n kit.Network) a2aclient.FactoryOption { return a2aclient.WithRESTTransport(n.Web()) }
	grpc := jsonrpc
	grpc.Binding = a2a.TransportProtocolGRPC
	grpc.Serve = func(handler a2asrv.RequestHandler) kit.Handlers {
		return kit.Handlers{Register: a2agrpc.NewHandler(handler).RegisterWith}
	}
	grpc.Transport = func(n kit.Network) a2aclient.FactoryOption { return a2agrpc.WithGRPCTransport(n.DialOptions()...) }
	kit.Main(map[string]kit.Peer{"jsonrpc": jsonrpc.Peer(), "rest": rest.Peer(), "grpc": grpc.Peer()})
}
