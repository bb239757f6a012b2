package kit

import (
	"context"
	"iter"
	"slices"
	"strings"

	"github.com/a2aproject/a2a-go/v2/a2a"
)

// session is one scenario's client, with the steps that several scenarios take.
type session struct {
	sdk                    SDK
	base, securedBase      string
	grpcAddress, grpcAgent string
	hook                   webhook
	ctx                    context.Context
	card                   *a2a.AgentCard
	client                 Client
}

func (s *session) network(base string) Network {
	return Network{base: base, GRPCAddress: s.grpcAddress, GRPCAgent: s.grpcAgent}
}

func (s *session) connect(base, cardPath string) (*a2a.AgentCard, Client) {
	card, client, err := s.sdk.Connect(s.ctx, s.network(base), base, cardPath)
	must(err)
	return card, client
}

func (s *session) checkEndpoints(card *a2a.AgentCard) {
	check(len(card.SupportedInterfaces) > 0, "the card has no endpoint")
	for _, endpoint := range card.SupportedInterfaces {
		must(s.network(s.base).check(endpoint.URL))
	}
}

func request(command string, parts ...*a2a.Part) *a2a.SendMessageRequest {
	parts = slices.Insert(parts, 0, a2a.NewTextPart(command))
	return &a2a.SendMessageRequest{Message: a2a.NewMessage(a2a.MessageRoleUser, parts...)}
}

func followUp(task a2a.TaskInfoProvider, command string) *a2a.SendMessageRequest {
	return &a2a.SendMessageRequest{Message: a2a.NewMessageForTask(a2a.MessageRoleUser, task, a2a.NewTextPart(command))}
}

// label returns "task", "message", "artifact" or the state of a status update.
func label(event a2a.Event) string {
	switch event := event.(type) {
	case *a2a.Task:
		return "task"
	case *a2a.Message:
		return "message"
	case *a2a.TaskStatusUpdateEvent:
		return state(event.Status)
	}
	return "artifact"
}

func labels(events []a2a.Event) (all []string) {
	for _, event := range events {
		all = append(all, label(event))
	}
	return all
}

func state(status a2a.TaskStatus) string {
	return strings.TrimPrefix(string(status.State), "TASK_STATE_")
}

func endsWith(events []a2a.Event, expected string) {
	check(len(events) > 0 && label(events[len(events)-1]) == expected, "%v does not end with %s", labels(events), expected)
}

func collect(stream iter.Seq2[a2a.Event, error]) (events []a2a.Event, _ error) {
	for event, err := range stream {
		if err != nil {
			return events, err
		}
		events = append(events, event)
	}
	return events, nil
}

func (s *session) stream(sent *a2a.SendMessageRequest) []a2a.Event {
	return got(collect(s.client.SendStreamingMessage(s.ctx, sent)))
}

func (s *session) sendForReply(sent *a2a.SendMessageRequest) *a2a.Message {
	return as[*a2a.Message](got(s.client.SendMessage(s.ctx, sent)))
}

// sendForTask sends a message whose answer must be a task in one of these states.
func (s *session) sendForTask(sent *a2a.SendMessageRequest, states ...string) *a2a.Task {
	task := as[*a2a.Task](got(s.client.SendMessage(s.ctx, sent)))
	check(slices.Contains(states, state(task.Status)), "state: expected one of %v, got %q", states, state(task.Status))
	return task
}

func (s *session) get(id a2a.TaskID, historyLength *int) *a2a.Task {
	return got(s.client.GetTask(s.ctx, &a2a.GetTaskRequest{ID: id, HistoryLength: historyLength}))
}

func (s *session) cancel(id a2a.TaskID) {
	same(state(got(s.client.CancelTask(s.ctx, &a2a.CancelTaskRequest{ID: id})).Status), "CANCELED", "cancel")
}

func (s *session) echoInReply(parts ...*a2a.Part) {
	sent := request("reply", parts...)
	sent.Message.Metadata = metadata
	reply := s.sendForReply(sent)
	same(reply.Role, a2a.MessageRoleAgent, "role")
	same(reply.Parts, sent.Message.Parts, "parts")
	same(reply.Metadata, metadata, "metadata")
}

func (s *session) echoInTask(parts ...*a2a.Part) {
	sent := request("task", parts...)
	onlyArtifact(s.sendForTask(sent, "COMPLETED"), sent.Message.Parts)
}

func onlyArtifact(task *a2a.Task, parts a2a.ContentParts) {
	same(len(task.Artifacts), 1, "artifacts")
	same(task.Artifacts[0].Parts, parts, "the artifact's parts")
}

// checkChunks checks that the events hold the chunks from this one on, and that the task has stored them all.
func (s *session) checkChunks(id a2a.TaskID, events []a2a.Event, first int) {
	var all a2a.ContentParts
	for _, text := range chunks {
		all = append(all, a2a.NewTextPart(text))
	}
	events = slices.DeleteFunc(slices.Clone(events), func(event a2a.Event) bool { return label(event) != "artifact" })
	same(len(events), len(chunks)-first, "chunks")
	for i, event := range events {
		n, chunk := first+i, as[*a2a.TaskArtifactUpdateEvent](event)
		same([]any{chunk.TaskID, chunk.Artifact.Parts}, []any{id, all[n : n+1]}, "task id and parts")
		same([]bool{chunk.Append, chunk.LastChunk}, []bool{n > 0, n == len(chunks)-1}, "append and lastChunk")
	}
	onlyArtifact(s.get(id, nil), all)
}

func (s *session) pausedTask() *a2a.Task {
	return s.sendForTask(request("ask"), "INPUT_REQUIRED")
}

func (s *session) twoTurns() (first, second *a2a.Task) {
	first = s.pausedTask()
	return first, s.sendForTask(followUp(first, "blue"), "COMPLETED")
}

func (s *session) startSlow() a2a.TaskID {
	sent := request("slow")
	sent.Config = &a2a.SendMessageConfig{ReturnImmediately: true}
	return s.sendForTask(sent, "SUBMITTED", "WORKING").ID
}

// watchThenCancel cancels from inside the loop, which fails if events are buffered until the stream ends.
func (s *session) watchThenCancel() (events []a2a.Event) {
	id := s.startSlow()
	for event, err := range s.client.SubscribeToTask(s.ctx, &a2a.SubscribeToTaskRequest{ID: id}) {
		if events = append(events, got(event, err)); len(events) == 3 {
			s.cancel(id)
		}
	}
	return events
}

// withPushConfigs returns a paused task that has one push config for each id.
func (s *session) withPushConfigs(ids ...string) (task a2a.TaskID, configs []*a2a.PushConfig) {
	task = s.pausedTask().ID
	for _, id := range ids {
		auth := &a2a.PushAuthInfo{Scheme: "Bearer", Credentials: "not-a-secret"}
		config := &a2a.PushConfig{TaskID: task, ID: id, URL: s.hook.url, Token: pushToken, Auth: auth}
		// The SDK writes the card's tenant into what it is given, so it gets a copy.
		same(got(s.client.CreateTaskPushConfig(s.ctx, new(*config))), config, "created config")
		configs = append(configs, config)
	}
	return task, configs
}

func (s *session) setThenGet(ids ...string) {
	task, configs := s.withPushConfigs(ids...)
	for _, config := range configs {
		query := &a2a.GetTaskPushConfigRequest{TaskID: task, ID: config.ID}
		same(got(s.client.GetTaskPushConfig(s.ctx, query)), config, "fetched config")
	}
}

func (s *session) pushConfigs(task a2a.TaskID) []*a2a.PushConfig {
	configs := got(s.client.ListTaskPushConfigs(s.ctx, &a2a.ListTaskPushConfigRequest{TaskID: task}))
	slices.SortFunc(configs, func(a, b *a2a.PushConfig) int { return strings.Compare(a.ID, b.ID) })
	return configs
}
