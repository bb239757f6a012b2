package kit

import (
	"fmt"
	"slices"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"
)

const pushTimeout = 3 * time.Second

var standard = map[string]func(*session){
	"card":  func(s *session) { s.checkEndpoints(s.card) },
	"reply": func(s *session) { s.echoInReply(richParts(false)...) },
	"task":  func(s *session) { s.echoInTask(richParts(false)...) },
	"part_details": func(s *session) {
		s.echoInReply(richParts(true)...)
		s.echoInTask(richParts(true)...)
	},
	"file_bytes": func(s *session) {
		parts := s.sendForReply(request("digest", filePart(clientFile))).Parts
		same(len(parts), 2, "parts")
		same([]any{parts[0].Text(), parts[1].Raw()}, []any{digest(clientFile), agentFile}, "digest, and the agent's file")
	},
	"fail": func(s *session) { s.sendForTask(request("fail"), "FAILED") },
	"stream": func(s *session) {
		events := s.stream(request("stream"))
		same(labels(events), []string{"task", "WORKING", "artifact", "artifact", "artifact", "COMPLETED"}, "events")
		s.checkChunks(events[0].TaskInfo().TaskID, events, 0)
	},
	"multi_turn": func(s *session) {
		first, second := s.twoTurns()
		same(second.TaskInfo(), first.TaskInfo(), "ids")
	},
	"get_history": func(s *session) {
		_, task := s.twoTurns()
		full := s.get(task.ID, new(50)).History
		check(len(full) >= 2, "the history has %d messages", len(full))
		same(s.get(task.ID, new(1)).History, full[len(full)-1:], "historyLength=1")
	},
	"cancel": func(s *session) {
		id := s.startSlow()
		s.cancel(id)
		same(state(s.get(id, nil).Status), "CANCELED", "get")
	},
	"subscribe":    func(s *session) { endsWith(s.watchThenCancel(), "CANCELED") },
	"push_set_get": func(s *session) { s.setThenGet("a") },
	"push_list": func(s *session) {
		task, configs := s.withPushConfigs("a", "b")
		same(s.pushConfigs(task), configs, "listed")
	},
	"push_delete": func(s *session) {
		task, configs := s.withPushConfigs("a", "b")
		must(s.client.DeleteTaskPushConfig(s.ctx, &a2a.DeleteTaskPushConfigRequest{TaskID: task, ID: "a"}))
		same(s.pushConfigs(task), configs[1:], "listed after delete")
	},
	"extended_card": func(s *session) {
		card := got(s.client.GetExtendedAgentCard(s.ctx, &a2a.GetExtendedAgentCardRequest{}))
		check(len(card.Skills) > len(s.card.Skills), "the extended card has no extra skill")
		s.checkEndpoints(card)
	},
	"list_tasks": listTasks,
	"not_found": func(s *session) {
		_, err := s.client.GetTask(s.ctx, &a2a.GetTaskRequest{ID: missingTask})
		failsWith(err, a2a.ErrTaskNotFound)
	},
	"not_cancelable": func(s *session) {
		_, err := s.client.CancelTask(s.ctx, &a2a.CancelTaskRequest{ID: s.sendForTask(request("task"), "COMPLETED").ID})
		failsWith(err, a2a.ErrTaskNotCancelable)
	},
}

var extra = map[string]func(*session){
	"card_security": func(s *session) {
		// Unless it is given a card path, the 1.0 line takes a URL that has a path for the card's own.
		card, _ := s.connect(s.securedBase, cardPath)
		same(card.SecurityRequirements, Requirements, "requirements")
		same(as[a2a.HTTPAuthSecurityScheme](card.SecuritySchemes["bearer"]).Scheme, "bearer", "HTTP scheme")
		flow := as[a2a.ClientCredentialsOAuthFlow](as[a2a.OAuth2SecurityScheme](card.SecuritySchemes["oauth"]).Flows)
		same(flow.TokenURL, TokenURL, "token URL")
	},
	"stream_reply": func(s *session) {
		sent := request("reply", richParts(false)...)
		events := s.stream(sent)
		same(labels(events), []string{"message"}, "events")
		same(as[*a2a.Message](events[0]).Parts, sent.Message.Parts, "parts")
	},
	"stream_ask": func(s *session) {
		events := s.stream(request("ask"))
		endsWith(events, "INPUT_REQUIRED")
		endsWith(s.stream(followUp(events[0], "blue")), "COMPLETED")
	},
	"stream_append": func(s *session) {
		task := s.sendForTask(request("draft"), "INPUT_REQUIRED")
		s.checkChunks(task.ID, s.stream(followUp(task, "more")), 1)
	},
	"stream_error": func(s *session) {
		_, err := collect(s.client.SubscribeToTask(s.ctx, &a2a.SubscribeToTaskRequest{ID: missingTask}))
		failsWith(err, a2a.ErrTaskNotFound)
	},
	"subscribe_snapshot": func(s *session) {
		seen := labels(s.watchThenCancel())
		check(slices.Index(seen, "task") == 0, "%v does not begin with the task", seen)
	},
	"history_zero": func(s *session) {
		_, task := s.twoTurns()
		same(len(s.get(task.ID, new(0)).History), 0, "history length")
	},
	// This SDK cannot read a null data part, so there is none.
	"data_values": func(s *session) {
		s.echoInReply(a2a.NewDataPart([]any{1, "a"}), a2a.NewDataPart("text"), a2a.NewDataPart(0), a2a.NewDataPart(false))
	},
	"push_get_by_id": func(s *session) { s.setThenGet("a", "b") },
	"push_delivery":  pushDelivery,
}

func listTasks(s *session) {
	query := a2a.ListTasksRequest{ContextID: a2a.NewContextID(), PageSize: 1}
	var created, listed []a2a.TaskID
	for range 2 {
		sent := request("task")
		sent.Message.ContextID = query.ContextID
		created = append(created, s.sendForTask(sent, "COMPLETED").ID)
	}
	for range created {
		page := got(s.client.ListTasks(s.ctx, &query))
		same(len(page.Tasks), 1, "tasks on the page")
		check(s.sdk.DropsTotalSize || page.TotalSize == 2, "the total size is %d", page.TotalSize)
		listed, query.PageToken = append(listed, page.Tasks[0].ID), page.NextPageToken
	}
	same(query.PageToken, "", "the last page's token")
	slices.Sort(created)
	slices.Sort(listed)
	same(listed, created, "task ids")
}

func pushDelivery(s *session) {
	task := s.pausedTask()
	got(s.client.CreateTaskPushConfig(s.ctx, &a2a.PushConfig{TaskID: task.ID, ID: "a", URL: s.hook.url, Token: pushToken}))
	s.sendForTask(followUp(task, "blue"), "COMPLETED")
	for deadline := time.After(pushTimeout); ; {
		select {
		case push := <-s.hook.deliveries:
			same(push.token, pushToken, "token")
			if event := got(s.sdk.ReadPush(push.body)); completes(event) {
				same(event.TaskInfo().TaskID, task.ID, "task id")
				return
			}
		case <-deadline:
			panic(fmt.Sprintf("no completion was delivered in %v", pushTimeout))
		}
	}
}

func completes(event a2a.Event) bool {
	if task, ok := event.(*a2a.Task); ok {
		return task.Status.State == a2a.TaskStateCompleted
	}
	return label(event) == "COMPLETED"
}
