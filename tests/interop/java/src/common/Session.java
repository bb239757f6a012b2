package interop;

import static interop.Checks.check;
import static interop.Checks.same;

import interop.Model.Event;
import interop.Model.Kind;
import interop.Model.Message;
import interop.Model.Part;
import interop.Model.Task;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;

/** A connection to an agent, and the steps that the scenarios are made of. */
abstract class Session {
    final Connection agent;
    final Calls calls;

    Session(Connection agent) {
        this.agent = agent;
        calls = new Calls(agent);
    }

    static Part data(Object value) {
        return new Part(Kind.DATA, value);
    }

    /** One part of each kind. With details, they also have file names and metadata. */
    static List<Part> richParts(boolean details) {
        return List.of(
                new Part(Kind.TEXT, Fixtures.TEXT, null, null, details ? Fixtures.PART_METADATA : null),
                Fixtures.file(Fixtures.FILE_BYTES, details ? "blöb.bin" : null),
                new Part(Kind.URL, Fixtures.FILE_URI, details ? "report.pdf" : null, "application/pdf", null),
                data(Fixtures.DATA));
    }

    static Message message(String command, List<Part> parts, Map<String, Object> metadata) {
        var all = Stream.concat(Stream.of(Fixtures.text(command)), parts.stream()).toList();
        return new Message("USER", null, null, all, metadata);
    }

    static Message message(String command) {
        return message(command, List.of(), null);
    }

    static Message messageIn(String taskId, String contextId, String command) {
        return new Message("USER", taskId, contextId, List.of(Fixtures.text(command)), null);
    }

    static <T extends Event> T as(Class<T> type, Event event) {
        same(event.label(), type.getSimpleName(), "result type");
        return type.cast(event);
    }

    static List<Object> contents(List<Part> parts) {
        return parts.stream().map(Part::content).toList();
    }

    static List<String> labels(List<Event> events) {
        return events.stream().map(Event::label).toList();
    }

    static <T> T last(List<T> items) {
        check(!items.isEmpty(), "the stream ended with no event and no error");
        return items.get(items.size() - 1);
    }

    static void expectError(Class<? extends Throwable> type, Callable<?> call) throws Exception {
        Object result;
        try {
            result = call.call();
        } catch (Exception error) {
            for (Throwable cause = error; cause != null; cause = cause.getCause()) {
                if (type.isInstance(cause)) {
                    return;
                }
            }
            throw new Exception("expected " + type.getSimpleName(), error);
        }
        throw new AssertionError("expected " + type.getSimpleName() + ", got success: " + result);
    }

    <T extends Event> T send(Class<T> type, Message message) throws Exception {
        return as(type, agent.send(message, true));
    }

    Task start(String command) throws Exception {
        return send(Task.class, message(command));
    }

    Task answer(Task task) throws Exception {
        return send(Task.class, messageIn(task.id(), task.contextId(), "blue"));
    }

    Task startSlow() throws Exception {
        long started = System.nanoTime();
        Task task = as(Task.class, agent.send(message("slow"), false));
        check(System.nanoTime() - started < TimeUnit.SECONDS.toNanos(5), "non-blocking send blocked");
        check(List.of("SUBMITTED", "WORKING").contains(task.state()), "unexpected state " + task.state());
        return task;
    }
}
