package interop;

import interop.Model.Event;
import io.a2a.client.Client;
import io.a2a.client.ClientEvent;
import io.a2a.client.MessageEvent;
import io.a2a.client.TaskEvent;
import io.a2a.client.TaskUpdateEvent;
import io.a2a.client.config.ClientConfig;
import io.a2a.spec.AgentCard;
import io.a2a.spec.DeleteTaskPushNotificationConfigParams;
import io.a2a.spec.GetTaskPushNotificationConfigParams;
import io.a2a.spec.TaskIdParams;
import io.a2a.spec.TaskQueryParams;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.function.BiConsumer;
import java.util.function.Consumer;

/** The calls that both lines of the SDK spell alike. Each line's Calls has the others. */
final class Connection {
    interface Listener {
        void heard(List<Event> soFar) throws Exception;
    }

    private interface Opener {
        void open(List<BiConsumer<ClientEvent, AgentCard>> consumers, Consumer<Throwable> errors) throws Exception;
    }

    private static final Object END = new Object();

    final Http http;
    final boolean rest;
    final AgentCard card;
    final Client unary;

    Connection(String base, String binding) throws Exception {
        http = new Http(base, Calls.HEADERS);
        rest = !binding.equals("JSONRPC");
        card = Cards.fetch(base);
        unary = client(new ClientConfig.Builder().setStreaming(false));
    }

    Event send(Model.Message message, boolean wait) throws Exception {
        List<Event> answers = new ArrayList<>();
        client(new ClientConfig.Builder().setStreaming(false).setPolling(!wait))
                .sendMessage(Convert.toSdk(message), List.of((event, agent) -> answers.add(read(event))), null, null);
        return answers.get(0);
    }

    List<Event> stream(Model.Message message) throws Exception {
        return collect((events, errors) -> streaming().sendMessage(Convert.toSdk(message), events, errors, null), seen -> {});
    }

    List<Event> subscribe(String taskId, Listener listener) throws Exception {
        return collect((events, errors) -> Calls.subscribe(streaming(), new TaskIdParams(taskId), events, errors), listener);
    }

    Model.Task get(String taskId) throws Exception {
        return Convert.fromSdk(unary.getTask(new TaskQueryParams(taskId), null));
    }

    Model.Task get(String taskId, int historyLength) throws Exception {
        return Convert.fromSdk(unary.getTask(new TaskQueryParams(taskId, historyLength), null));
    }

    Model.Task cancel(String taskId) throws Exception {
        return Convert.fromSdk(unary.cancelTask(new TaskIdParams(taskId), null));
    }

    Model.PushConfig getPushConfig(String taskId, String id) throws Exception {
        var params = new GetTaskPushNotificationConfigParams(taskId, id);
        return Convert.fromSdk(unary.getTaskPushNotificationConfiguration(params, null));
    }

    void deletePushConfig(String taskId, String id) throws Exception {
        unary.deleteTaskPushNotificationConfigurations(new DeleteTaskPushNotificationConfigParams(taskId, id), null);
    }

    private Client streaming() throws Exception {
        return client(new ClientConfig.Builder().setStreaming(true));
    }

    private Client client(ClientConfig.Builder config) throws Exception {
        return Calls.withTransport(Client.builder(card).clientConfig(config.build()), this).build();
    }

    /** Gathers a stream's events until its exchange is over, and throws the first error that the SDK reports. */
    private List<Event> collect(Opener opener, Listener listener) throws Exception {
        var inbox = new LinkedBlockingQueue<Object>();
        opener.open(List.of((event, agent) -> inbox.add(read(event))), error -> {
            // The JSON-RPC transport reports the end of any body as a null error, before it looks at the status.
            if (error != null) {
                inbox.add(error);
            }
        });
        http.stream.whenComplete((result, error) -> inbox.add(END));
        List<Event> events = new ArrayList<>();
        boolean closing = false;
        for (Object item = inbox.take(); item != END; item = inbox.take()) {
            if (item instanceof Event event) {
                events.add(event);
                closing = event instanceof Model.Status status && status.isFinal();
                listener.heard(events);
            } else if (!(closing && item instanceof IOException)) {
                // The SDK cancels the exchange at a final event, and may report its own cancellation as an error.
                throw new IOException("the stream failed after " + events.size() + " events", (Throwable) item);
            }
        }
        return events;
    }

    private static Event read(ClientEvent event) {
        if (event instanceof MessageEvent message) {
            return Convert.fromSdk(message.getMessage());
        }
        if (event instanceof TaskEvent task) {
            return Convert.fromSdk(task.getTask());
        }
        return Convert.fromSdk(((TaskUpdateEvent) event).getUpdateEvent());
    }
}
