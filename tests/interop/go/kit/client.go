package kit

import (
	"context"
	"iter"

	"github.com/a2aproject/a2a-go/v2/a2a"
)

// Client is the part of the 1.0 line's client that the scenarios call.
type Client interface {
	SendMessage(context.Context, *a2a.SendMessageRequest) (a2a.SendMessageResult, error)
	SendStreamingMessage(context.Context, *a2a.SendMessageRequest) iter.Seq2[a2a.Event, error]
	SubscribeToTask(context.Context, *a2a.SubscribeToTaskRequest) iter.Seq2[a2a.Event, error]
	GetTask(context.Context, *a2a.GetTaskRequest) (*a2a.Task, error)
	CancelTask(context.Context, *a2a.CancelTaskRequest) (*a2a.Task, error)
	ListTasks(context.Context, *a2a.ListTasksRequest) (*a2a.ListTasksResponse, error)
	CreateTaskPushConfig(context.Context, *a2a.PushConfig) (*a2a.PushConfig, error)
	GetTaskPushConfig(context.Context, *a2a.GetTaskPushConfigRequest) (*a2a.PushConfig, error)
	ListTaskPushConfigs(context.Context, *a2a.ListTaskPushConfigRequest) ([]*a2a.PushConfig, error)
	DeleteTaskPushConfig(context.Context, *a2a.DeleteTaskPushConfigRequest) error
	GetExtendedAgentCard(context.Context, *a2a.GetExtendedAgentCardRequest) (*a2a.AgentCard, error)
}

// SDK is how the scenarios reach one SDK line's client.
type SDK struct {
	// Connect reads the card under the base URL, and returns it with a client that follows it.
	// With an empty card path, the SDK decides where to look.
	Connect func(ctx context.Context, network Network, base, cardPath string) (*a2a.AgentCard, Client, error)
	// ReadPush decodes the body of a push notification.
	ReadPush func(body []byte) (a2a.Event, error)
	// DropsTotalSize marks a client that does not report how many tasks a list has in all.
	DropsTotalSize bool
}
