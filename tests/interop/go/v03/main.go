// This program is the agent and the client of A2A 0.3. The SDK's 0.3 line has no HTTP+JSON, so that comes from
// the 1.0 line's compatibility package.
package main

import (
	"net/http"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2aclient"
	"github.com/a2aproject/a2a-go/v2/a2acompat/a2av0"
	"github.com/a2aproject/a2a-go/v2/a2asrv"

	"interop/kit"
	"interop/stack"
)

func main() {
	rest := stack.Dialect{
		Version: a2av0.Version,
		Binding: a2a.TransportProtocolHTTPJSON,
		Serve:   stack.OverHTTP(a2av0.NewRESTHandler),
		CardHandler: func(card *a2a.AgentCard) http.Handler {
			return a2asrv.NewAgentCardHandler(a2av0.NewStaticAgentCardProducer(card))
		},
		Transport: func(network kit.Network) a2aclient.FactoryOption {
			return a2av0.WithRESTTransport(a2av0.RESTTransportConfig{Client: network.Web()})
		},
		ParseCard: a2av0.NewAgentCardParser(),
		ReadPush:  readPush,
	}.Peer()
	rest.Client.DropsTotalSize = true
	kit.Main(map[string]kit.Peer{"jsonrpc": line{}.peer(), "rest": rest, "grpc": line{grpc: true}.peer()})
}

// line is the SDK's 0.3 line, on JSON-RPC or on gRPC.
type line struct{ grpc bool }

func (l line) peer() kit.Peer {
	return kit.Peer{Agent: l.agent, Client: kit.SDK{Connect: l.connect, ReadPush: readPush}}
}
