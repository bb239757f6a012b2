// This program is the agent and the client of A2A 0.3. The SDK's 0.3 line has only JSON-RPC, so HTTP+JSON comes from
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
		Version:     a2av0.Version,
		Binding:     a2a.TransportProtocolHTTPJSON,
		CallHandler: a2av0.NewRESTHandler,
		CardHandler: func(card *a2a.AgentCard) http.Handler {
			return a2asrv.NewAgentCardHandler(a2av0.NewStaticAgentCardProducer(card))
		},
		Transport: func(web *http.Client) a2aclient.FactoryOption {
			return a2av0.WithRESTTransport(a2av0.RESTTransportConfig{Client: web})
		},
		ParseCard: a2av0.NewAgentCardParser(),
		ReadPush:  readPush,
	}.Peer()
	rest.Client.DropsTotalSize = true
	jsonrpc := kit.Peer{Agent: agent, Client: kit.SDK{Connect: connect, ReadPush: readPush}}
	kit.Main(map[string]kit.Peer{"jsonrpc": jsonrpc, "rest": rest})
}
