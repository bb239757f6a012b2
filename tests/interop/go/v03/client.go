package main

import (
	"context"
	"errors"
	"fmt"
	"iter"

	old "github.com/a2aproject/a2a-go/a2a"
	"github.com/a2aproject/a2a-go/a2aclient"
	"github.com/a2aproject/a2a-go/a2aclient/agentcard"
	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2acompat/a2av0"

	"interop/kit"
)

// client makes every call with the 0.3 line's client, and converts only what that takes and returns.
type client struct {
	sdk *a2aclient.Client
	line
}

// connect needs no card path, because this line always adds the usual one.
func (l line) connect(ctx context.Context, network kit.Network, base, _ string) (*a2a.AgentCard, kit.Client, error) {
	card, err := agentcard.NewResolver(network.Web()).Resolve(ctx, base)
	if err != nil {
		return nil, nil, err
	}
	transport := a2aclient.WithJSONRPCTransport(network.Web())
	if l.grpc {
		transport = a2aclient.WithGRPCTransport(network.DialOptions()...)
	}
	if network.GRPCAgent != "" {
		card.URL, card.PreferredTransport, card.AdditionalInterfaces = network.GRPCAddress, old.TransportProtocolGRPC, nil
	}
	sdk, err := a2aclient.NewFromCard(ctx, card, a2aclient.WithDefaultsDisabled(), transport)
	converted, err := readCard(card, err)
	return converted, client{sdk, l}, err
}

// readError gives the errors that the scenarios expect their types in the 1.0 line.
func readError(err error) error {
	switch {
	case errors.Is(err, old.ErrTaskNotFound):
		return a2a.NewError(a2a.ErrTaskNotFound, err.Error())
	case errors.Is(err, old.ErrTaskNotCancelable):
		return a2a.NewError(a2a.ErrTaskNotCancelable, err.Error())
	}
	return err
}

func readEvent(event old.Event, err error) (a2a.Event, error) {
	if err != nil {
		return nil, readError(err)
	}
	return a2av0.ToV1Event(event)
}

func readPush(body []byte) (a2a.Event, error) {
	event, err := old.UnmarshalEventJSON(body)
	if _, isTask := event.(*old.Task); err == nil && !isTask {
		err = fmt.Errorf("the notification is a %T, and no task", event)
	}
	return readEvent(event, err)
}

func readTask(task *old.Task, err error) (*a2a.Task, error) {
	if err != nil {
		return nil, readError(err)
	}
	return a2av0.ToV1Task(task)
}

// readStream also checks the final flag, which the 1.0 line's types have no room for.
func readStream(stream iter.Seq2[old.Event, error]) iter.Seq2[a2a.Event, error] {
	return func(yield func(a2a.Event, error) bool) {
		for event, err := range stream {
			if update, ok := event.(*old.TaskStatusUpdateEvent); ok {
				state := update.Status.State
				if update.Final != (state.Terminal() || state == old.TaskStateInputRequired) {
					err = fmt.Errorf("final is %t in the state %s", update.Final, state)
				}
			}
			if !yield(readEvent(event, err)) {
				return
			}
		}
	}
}

func (c client) SendMessage(ctx context.Context, r *a2a.SendMessageRequest) (a2a.SendMessageResult, error) {
	if c.grpc && r.Config == nil {
		// This writes `blocking`, which the SDK leaves out. Without it the Python agent does not wait.
		r.Config = &a2a.SendMessageConfig{}
	}
	event, err := readEvent(c.sdk.SendMessage(ctx, a2av0.FromV1SendMessageRequest(r)))
	result, _ := event.(a2a.SendMessageResult)
	return result, err
}

func (c client) SendStreamingMessage(ctx context.Context, r *a2a.SendMessageRequest) iter.Seq2[a2a.Event, error] {
	return readStream(c.sdk.SendStreamingMessage(ctx, a2av0.FromV1SendMessageRequest(r)))
}

func (c client) SubscribeToTask(ctx context.Context, r *a2a.SubscribeToTaskRequest) iter.Seq2[a2a.Event, error] {
	return readStream(c.sdk.ResubscribeToTask(ctx, a2av0.FromV1SubscribeToTaskRequest(r)))
}

func (c client) GetTask(ctx context.Context, r *a2a.GetTaskRequest) (*a2a.Task, error) {
	return readTask(c.sdk.GetTask(ctx, a2av0.FromV1GetTaskRequest(r)))
}

func (c client) CancelTask(ctx context.Context, r *a2a.CancelTaskRequest) (*a2a.Task, error) {
	return readTask(c.sdk.CancelTask(ctx, a2av0.FromV1CancelTaskRequest(r)))
}

func (c client) ListTasks(ctx context.Context, r *a2a.ListTasksRequest) (*a2a.ListTasksResponse, error) {
	page, err := c.sdk.ListTasks(ctx, a2av0.FromV1ListTasksRequest(r))
	if err != nil {
		return nil, err
	}
	return a2av0.ToV1ListTasksResponse(page)
}

func (c client) CreateTaskPushConfig(ctx context.Context, r *a2a.PushConfig) (*a2a.PushConfig, error) {
	config, err := c.sdk.SetTaskPushConfig(ctx, a2av0.FromV1PushConfig(r))
	return a2av0.ToV1PushConfig(config), err
}

func (c client) GetTaskPushConfig(ctx context.Context, r *a2a.GetTaskPushConfigRequest) (*a2a.PushConfig, error) {
	config, err := c.sdk.GetTaskPushConfig(ctx, a2av0.FromV1GetTaskPushConfigRequest(r))
	return a2av0.ToV1PushConfig(config), err
}

func (c client) ListTaskPushConfigs(ctx context.Context, r *a2a.ListTaskPushConfigRequest) ([]*a2a.PushConfig, error) {
	configs, err := c.sdk.ListTaskPushConfig(ctx, a2av0.FromV1ListTaskPushConfigRequest(r))
	if err != nil {
		return nil, err
	}
	return a2av0.ToV1PushConfigs(configs)
}

func (c client) DeleteTaskPushConfig(ctx context.Context, r *a2a.DeleteTaskPushConfigRequest) error {
	return c.sdk.DeleteTaskPushConfig(ctx, a2av0.FromV1DeleteTaskPushConfigRequest(r))
}

func (c client) GetExtendedAgentCard(ctx context.Context, _ *a2a.GetExtendedAgentCardRequest) (*a2a.AgentCard, error) {
	return readCard(c.sdk.GetAgentCard(ctx))
}
