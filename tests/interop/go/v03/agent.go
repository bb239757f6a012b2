package main

import (
	"context"

	old "github.com/a2aproject/a2a-go/a2a"
	"github.com/a2aproject/a2a-go/a2agrpc"
	"github.com/a2aproject/a2a-go/a2asrv"
	"github.com/a2aproject/a2a-go/a2asrv/eventqueue"
	"github.com/a2aproject/a2a-go/a2asrv/push"
	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2acompat/a2av0"

	"interop/kit"
)

type executor struct{}

func (executor) Execute(ctx context.Context, call *a2asrv.RequestContext, queue eventqueue.Queue) error {
	message, err := a2av0.ToV1Message(call.Message)
	if err != nil {
		return err
	}
	task := a2a.TaskInfo{TaskID: a2a.TaskID(call.TaskID), ContextID: call.ContextID}
	for event := range (kit.Turn{TaskInfoProvider: task, Message: message, FollowUp: call.StoredTask != nil}).Events(ctx) {
		converted, err := a2av0.FromV1Event(event)
		if err != nil {
			return err
		}
		if err := queue.Write(ctx, converted); err != nil {
			return err
		}
	}
	return nil
}

func (executor) Cancel(ctx context.Context, call *a2asrv.RequestContext, queue eventqueue.Queue) error {
	canceled := old.NewStatusUpdateEvent(call, old.TaskStateCanceled, nil)
	canceled.Final = true
	return queue.Write(ctx, canceled)
}

func (l line) agent(url string) kit.Handlers {
	endpoint := &a2a.AgentInterface{URL: url, ProtocolBinding: a2a.TransportProtocolJSONRPC, ProtocolVersion: "0.3.0"}
	if l.grpc {
		endpoint.ProtocolBinding = a2a.TransportProtocolGRPC
	}
	cards := kit.NewCards("go-v03", endpoint)
	handler := a2asrv.NewHandler(
		executor{},
		a2asrv.WithPushNotifications(push.NewInMemoryStore(), push.NewHTTPPushSender(nil)),
		a2asrv.WithExtendedAgentCard(writeCard(cards.Extended)),
	)
	return kit.Handlers{
		Calls:       a2asrv.NewJSONRPCHandler(handler),
		Register:    a2agrpc.NewHandler(handler).RegisterWith,
		Card:        a2asrv.NewStaticAgentCardHandler(writeCard(cards.Public)),
		SecuredCard: a2asrv.NewStaticAgentCardHandler(writeCard(cards.Secured)),
	}
}
