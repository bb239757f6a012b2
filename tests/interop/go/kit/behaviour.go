package kit

import (
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"
)

const (
	slowInterval = 200 * time.Millisecond
	slowUpdates  = 50
)

// Turn is a message that an agent has received, and the task that it belongs to.
type Turn struct {
	a2a.TaskInfoProvider
	Message  *a2a.Message
	FollowUp bool
}

// Events yields the agent's answer, which the message's first part selects.
func (t Turn) Events(ctx context.Context) iter.Seq[a2a.Event] {
	return func(yield func(a2a.Event) bool) {
		fmt.Println("received a message") // The validator's test counts these lines.
		command := t.Message.Parts[0].Text()
		if t.FollowUp && command != "more" {
			command = "task"
		}
		switch command {
		case "reply":
			yield(t.reply(t.Message.Parts...))
			return
		case "digest":
			var received []byte
			for _, part := range t.Message.Parts {
				received = append(received, part.Raw()...)
			}
			yield(t.reply(a2a.NewTextPart(digest(received)), filePart(agentFile)))
			return
		}
		if !t.FollowUp && !yield(a2a.NewSubmittedTask(t, t.Message)) {
			return
		}
		if command == "slow" && !t.workSlowly(ctx, yield) {
			return
		}
		for _, update := range t.updates(command) {
			if !yield(update) {
				return
			}
		}
	}
}

// workSlowly reports whether the work ran to its end.
func (t Turn) workSlowly(ctx context.Context, yield func(a2a.Event) bool) bool {
	for range slowUpdates {
		if ctx.Err() != nil || !yield(t.status(a2a.TaskStateWorking)) {
			return false
		}
		time.Sleep(slowInterval)
	}
	return true
}

func (t Turn) updates(command string) []a2a.Event {
	question := t.statusSaying(a2a.TaskStateInputRequired, "Which one?")
	completed := t.status(a2a.TaskStateCompleted)
	switch command {
	case "ask":
		return []a2a.Event{question}
	case "fail":
		return []a2a.Event{t.statusSaying(a2a.TaskStateFailed, "Failed on request.")}
	case "stream":
		return []a2a.Event{t.status(a2a.TaskStateWorking), t.chunk(0), t.chunk(1), t.chunk(2), completed}
	case "draft":
		return []a2a.Event{t.chunk(0), question}
	case "more":
		return []a2a.Event{t.chunk(1), t.chunk(2), completed}
	case "slow":
		return []a2a.Event{completed}
	}
	echo := a2a.NewArtifactEvent(t, t.Message.Parts...)
	echo.Artifact.ID, echo.Artifact.Name = "echo", "echo"
	return []a2a.Event{echo, completed}
}

func (t Turn) reply(parts ...*a2a.Part) *a2a.Message {
	reply := a2a.NewMessage(a2a.MessageRoleAgent, parts...)
	reply.ContextID, reply.Metadata = t.TaskInfo().ContextID, t.Message.Metadata
	return reply
}

func (t Turn) status(state a2a.TaskState) a2a.Event {
	return a2a.NewStatusUpdateEvent(t, state, nil)
}

func (t Turn) statusSaying(state a2a.TaskState, text string) a2a.Event {
	return a2a.NewStatusUpdateEvent(t, state, a2a.NewMessageForTask(a2a.MessageRoleAgent, t, a2a.NewTextPart(text)))
}

func (t Turn) chunk(n int) a2a.Event {
	update := a2a.NewArtifactUpdateEvent(t, "chunks", a2a.NewTextPart(chunks[n]))
	update.Append, update.LastChunk = n > 0, n == len(chunks)-1
	return update
}
