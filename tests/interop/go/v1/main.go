// This program is the agent and the client of the SDK's 1.0 line.
package main

import (
	"encoding/json"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2aclient"
	"github.com/a2aproject/a2a-go/v2/a2aclient/agentcard"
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
		CallHandler: a2asrv.NewJSONRPCHandler,
		CardHandler: a2asrv.NewStaticAgentCardHandler,
		Transport:   a2aclient.WithJSONRPCTransport,
		ParseCard:   agentcard.DefaultCardParser,
		ReadPush:    readPush,
	}
	rest := jsonrpc
	rest.Binding, rest.CallHandler, rest.Transport = a2a.TransportProtocolHTTPJSON, a2asrv.NewRESTHandler, a2aclient.WithRESTTransport
	kit.Main(map[string]kit.Peer{"jsonrpc": jsonrpc.Peer(), "rest": rest.Peer()})
}
