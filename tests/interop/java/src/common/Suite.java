package interop;

import static interop.Checks.check;
import static interop.Checks.same;

import interop.Model.Chunk;
import interop.Model.Endpoint;
import interop.Model.Event;
import interop.Model.Message;
import interop.Model.Page;
import interop.Model.Part;
import interop.Model.Status;
import interop.Model.Task;
import io.a2a.spec.AgentCard;
import io.a2a.spec.TaskNotCancelableError;
import io.a2a.spec.TaskNotFoundError;
import java.util.Collections;
import java.util.List;
import java.util.UUID;
import java.util.stream.Stream;

/** The scenarios, for both lines of the SDK. */
final class Suite extends Session {
    static final List<String> STANDARD = List.of(
            "card", "reply", "task", "part_details", "file_bytes", "fail", "stream", "multi_turn", "get_history",
            "cancel", "subscribe", "push_set_get", "push_list", "push_delete", "extended_card", "list_tasks",
            "not_found", "not_cancelable");
    static final List<String> EXTRA = List.of(
            "card_security", "stream_reply", "stream_ask", "stream_append", "stream_error", "subscribe_snapshot",
            "history_zero", "data_values", "push_get_by_id", "push_delivery");

    private final String base;
    private final String securedBase;
    private final PushScenarios push;

    Suite(String base, String securedBase, String binding, Webhook webhook) throws Exception {
        super(new Connection(base, binding));
        this.base = base;
        this.securedBase = securedBase;
        push = new PushScenarios(agent, webhook);
    }

    /** Returns a remark on a scenario that passed, and throws for one that failed. */
    String run(String name) throws Exception {
        switch (name) {
            case "card" -> {
                return String.join(", ", endpoints(agent.card).stream().map(e -> e.binding() + " " + e.version()).toList());
            }
            case "reply" -> reply(richParts(false));
            case "task" -> task(richParts(false));
            case "part_details" -> {
                reply(richParts(true));
                task(richParts(true));
            }
            case "file_bytes" -> fileBytes();
            case "fail" -> same(start("fail").state(), "FAILED", "state");
            case "stream" -> stream();
            case "multi_turn" -> multiTurn();
            case "get_history" -> getHistory();
            case "cancel" -> cancel();
            case "subscribe" -> {
                List<String> labels = watchThenCancel();
                same(last(labels), "CANCELED", "last of " + labels);
            }
            case "push_set_get" -> push.setGet();
            case "push_list" -> push.list();
            case "push_delete" -> push.delete();
            case "extended_card" -> extendedCard();
            case "list_tasks" -> listTasks();
            case "not_found" -> expectError(TaskNotFoundError.class, () -> agent.get(Fixtures.MISSING_TASK));
            case "not_cancelable" -> {
                Task task = start("task");
                expectError(TaskNotCancelableError.class, () -> agent.cancel(task.id()));
            }
            case "card_security" -> cardSecurity();
            case "stream_append" -> streamAppend();
            case "stream_reply" -> streamReply();
            case "stream_ask" -> streamAsk();
            case "stream_error" -> streamError();
            case "subscribe_snapshot" -> same(watchThenCancel().stream().limit(1).toList(), List.of("Task"), "first event");
            case "history_zero" -> same(agent.get(answer(start("ask")).id(), 0).historyIds(), List.of(), "history");
            case "data_values" -> reply(Stream.of(List.of(1, "a"), "text", 0, false, null).map(Session::data).toList());
            case "push_get_by_id" -> push.getById();
            case "push_delivery" -> push.delivery();
        }
        return "";
    }

    /** The card's HTTP endpoints, which must all be under the base URL. */
    private List<Endpoint> endpoints(AgentCard card) {
        List<Endpoint> endpoints = Convert.endpoints(card).stream().filter(each -> !each.binding().equals("GRPC")).toList();
        check(!endpoints.isEmpty(), "the card has no interfaces");
        endpoints.forEach(endpoint -> Checks.checkUnder(base, endpoint.url()));
        return endpoints;
    }

    private void reply(List<Part> parts) throws Exception {
        Message sent = message("reply", parts, Fixtures.METADATA);
        Message reply = send(Message.class, sent);
        same(reply.role(), "AGENT", "role");
        same(reply.parts(), sent.parts(), "parts");
        same(reply.metadata(), sent.metadata(), "metadata");
    }

    private void task(List<Part> parts) throws Exception {
        Message sent = message("task", parts, null);
        Task task = send(Task.class, sent);
        same(task.state(), "COMPLETED", "state");
        same(task.artifacts(), List.of(sent.parts()), "artifacts");
    }

    private void fileBytes() throws Exception {
        Message reply = send(Message.class, message("digest", List.of(Fixtures.file(Fixtures.FILE_BYTES, null)), null));
        same(contents(reply.parts()), contents(Fixtures.digestParts(Fixtures.FILE_BYTES)),
                "digest at the agent, and its own file");
    }

    private void stream() throws Exception {
        List<Event> events = agent.stream(message("stream"));
        same(labels(events), List.of("Task", "WORKING", "Chunk", "Chunk", "Chunk", "COMPLETED"), "events");
        same(List.of(events.get(1), last(events)), List.of(new Status("WORKING", false), new Status("COMPLETED", true)), "final");
        String id = as(Task.class, events.get(0)).id();
        List<Chunk> chunks = events.subList(2, 5).stream().map(Chunk.class::cast).toList();
        same(chunks.stream().map(chunk -> List.of(chunk.taskId(), chunk.append(), chunk.lastChunk())).toList(),
                List.of(List.of(id, false, false), List.of(id, true, false), List.of(id, true, true)),
                "task ids and flags");
        List<Part> streamed = chunks.stream().flatMap(chunk -> chunk.parts().stream()).toList();
        same(agent.get(id).artifacts(), List.of(streamed), "stored artifact");
    }

    private void multiTurn() throws Exception {
        Task first = start("ask");
        Task second = answer(first);
        same(List.of(first.state(), second.state()), List.of("INPUT_REQUIRED", "COMPLETED"), "states");
        same(List.of(second.id(), second.contextId()), List.of(first.id(), first.contextId()), "ids");
    }

    private void getHistory() throws Exception {
        String id = answer(start("ask")).id();
        List<String> full = agent.get(id, 50).historyIds();
        check(full.size() >= 2, "history has " + full.size() + " messages");
        same(agent.get(id, 1).historyIds(), List.of(last(full)), "historyLength=1");
    }

    private void cancel() throws Exception {
        String id = startSlow().id();
        same(agent.cancel(id).state(), "CANCELED", "cancel");
        same(agent.get(id).state(), "CANCELED", "get");
    }

    private List<String> watchThenCancel() throws Exception {
        String id = startSlow().id();
        return labels(agent.subscribe(id, soFar -> {
            if (last(soFar).label().equals("WORKING") && Collections.frequency(labels(soFar), "WORKING") == 2) {
                agent.cancel(id);
            }
        }));
    }

    private void extendedCard() throws Exception {
        AgentCard card = calls.extendedCard();
        check(card.skills().size() > agent.card.skills().size(), "extended card has no extra skill");
        endpoints(card);
    }

    private void listTasks() throws Exception {
        String contextId = UUID.randomUUID().toString();
        Message message = messageIn(null, contextId, "task");
        var ids = Stream.of(send(Task.class, message).id(), send(Task.class, message).id()).sorted().toList();
        Page first = calls.listOneTask(contextId, null);
        Page second = calls.listOneTask(contextId, first.nextToken());
        same(Stream.concat(first.taskIds().stream(), second.taskIds().stream()).sorted().toList(), ids, "task ids");
        same(List.of(first.totalSize(), second.nextToken()), List.of(2, ""), "total size and last token");
    }

    private void cardSecurity() throws Exception {
        AgentCard card = Cards.fetch(securedBase);
        var read = Checks.JSON.readTree(Cards.write(card));
        var expected = Checks.JSON.readTree(Cards.write(Fixtures.withSecurity(card)));
        Checks.JSON.readTree(Cards.SECURITY).fieldNames().forEachRemaining(name -> same(read.get(name), expected.get(name), name));
    }

    private void streamAppend() throws Exception {
        String id = start("draft").id();
        List<Event> events = agent.stream(messageIn(id, null, "more"));
        same(events.stream().filter(Chunk.class::isInstance).map(chunk -> ((Chunk) chunk).append()).toList(),
                List.of(true, true), "append");
        same(agent.get(id).artifacts().stream().map(Session::contents).toList(), List.of(Fixtures.CHUNKS), "stored artifact");
    }

    private void streamReply() throws Exception {
        Message sent = message("reply", richParts(false), null);
        List<Event> events = agent.stream(sent);
        same(labels(events), List.of("Message"), "events");
        same(((Message) events.get(0)).parts(), sent.parts(), "parts");
    }

    private void streamAsk() throws Exception {
        List<Event> events = agent.stream(message("ask"));
        same(last(events), new Status("INPUT_REQUIRED", Calls.QUESTION_IS_FINAL), "last event");
        events = agent.stream(messageIn(as(Task.class, events.get(0)).id(), null, "blue"));
        same(last(events).label(), "COMPLETED", "last event of the follow-up");
    }

    private void streamError() throws Exception {
        try {
            expectError(TaskNotFoundError.class, () -> agent.subscribe(Fixtures.MISSING_TASK, soFar -> {}));
        } catch (Exception error) {
            // Of a stream that is refused over HTTP+JSON, the SDK exposes the status only.
            Throwable reported = error.getCause().getCause();
            if (!agent.rest || !String.valueOf(reported).contains("Request failed with status 404")) {
                throw error;
            }
        }
    }
}
