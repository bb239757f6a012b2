// Package stack builds an agent and a client from the 1.0 line's request handler and client, in any dialect.
package stack

import (
	"context"
	"iter"
	"net/http"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2aclient"
	"github.com/a2aproject/a2a-go/v2/a2aclient/agentcard"
	"github.com/a2aproject/a2a-go/v2/a2asrv"
	"github.com/a2aproject/a2a-go/v2/a2asrv/push"
	"github.com/a2aproject/a2a-go/v2/a2asrv/taskstore"

	"interop/kit"
)

// Dialect holds the SDK's parts for one protocol version on one binding.
type Dialect struct {
	Version     a2a.ProtocolVersion
	Binding     a2a.TransportProtocol
	Serve       func(a2asrv.RequestHandler) kit.Handlers
	CardHandler func(*a2a.AgentCard) http.Handler
	Transport   func(kit.Network) a2aclient.FactoryOption
	ParseCard   agentcard.Parser
	ReadPush    func([]byte) (a2a.Event, error)
}

// Peer returns the agent and the client that speak this dialect alone.
func (d Dialect) Peer() kit.Peer {
	return kit.Peer{Agent: d.agent, Client: kit.SDK{Connect: d.connect, ReadPush: d.ReadPush}}
}

func (d Dialect) agent(url string) kit.Handlers {
	cards := kit.NewCards("go-v2", &a2a.AgentInterface{URL: url, ProtocolBinding: d.Binding, ProtocolVersion: d.Version})
	// The store lists tasks only for a caller that has a name.
	anyone := func(context.Context) (string, error) { return "anyone", nil }
	// The clients' webhooks are on loopback.
	sender := push.NewHTTPPushSender(&push.HTTPSenderConfig{AllowPrivateNetworks: true})
	handler := a2asrv.NewHandler(
		a2asrv.AgentExecutorFunc(execute),
		a2asrv.WithTaskStore(taskstore.NewInMemory(&taskstore.InMemoryStoreConfig{Authenticator: anyone})),
		a2asrv.WithPushNotifications(push.NewInMemoryStore(), sender),
		a2asrv.WithExtendedAgentCard(cards.Extended),
	)
	handlers := d.Serve(handler)
	handlers.Card, handlers.SecuredCard = d.CardHandler(cards.Public), d.CardHandler(cards.Secured)
	return handlers
}

// OverHTTP makes a dialect's Serve from one of the SDK's HTTP handlers.
func OverHTTP(calls func(a2asrv.RequestHandler, ...a2asrv.TransportOption) http.Handler) func(a2asrv.RequestHandler) kit.Handlers {
	return func(handler a2asrv.RequestHandler) kit.Handlers { return kit.Handlers{Calls: calls(handler)} }
}

func execute(ctx context.Context, call *a2asrv.ExecutorContext) iter.Seq2[a2a.Event, error] {
	turn := kit.Turn{TaskInfoProvider: call, Message: call.Message, FollowUp: call.StoredTask != nil}
	return func(yield func(a2a.Event, error) bool) {
		turn.Events(ctx)(func(event a2a.Event) bool { return yield(event, nil) })
	}
}

func (d Dialect) connect(ctx context.Context, network kit.Network, base, cardPath string) (*a2a.AgentCard, kit.Client, error) {
	card, err := (&agentcard.Resolver{Client: network.Web(), CardParser: d.ParseCard}).Resolve(ctx, base, agentcard.WithPath(cardPath))
	if err != nil {
		return nil, nil, err
	}
	client, err := a2aclient.NewFromCard(ctx, card, a2aclient.WithDefaultsDisabled(), d.Transport(network))
	return card, client, err
}
