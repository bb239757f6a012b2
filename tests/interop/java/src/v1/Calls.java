package interop;

import com.fasterxml.jackson.databind.JsonNode;
import io.a2a.client.Client;
import io.a2a.client.ClientBuilder;
import io.a2a.client.ClientEvent;
import io.a2a.client.transport.jsonrpc.JSONRPCTransport;
import io.a2a.client.transport.jsonrpc.JSONRPCTransportConfig;
import io.a2a.spec.*;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.BiConsumer;
import java.util.function.Consumer;
import java.util.stream.Stream;

/** The client's calls that SDK 1.x spells in its own way. */
record Calls(Connection agent) {
    static final List<String> LACKS = List.of();

    /** With no flag on the wire, the SDK calls only a terminal state final. */
    static final boolean QUESTION_IS_FINAL = false;

    /** The final releases send this header and this one does not, so agents would take it for 0.3. */
    static final Map<String, String> HEADERS = Map.of("A2A-Version", "1.0");

    static ClientBuilder withTransport(ClientBuilder builder, Connection agent) {
        Checks.check(!agent.rest, "this client has only JSON-RPC");
        return builder.withTransport(JSONRPCTransport.class, new JSONRPCTransportConfig(agent.http));
    }

    static void subscribe(Client client, TaskIdParams task, List<BiConsumer<ClientEvent, AgentCard>> events,
            Consumer<Throwable> errors) throws Exception {
        client.subscribeToTask(task, events, errors, null);
    }

    static boolean isNotification(JsonNode body) {
        return body.size() == 1 && Stream.of("task", "message", "statusUpdate", "artifactUpdate").anyMatch(body::has);
    }

    static boolean isCompletion(JsonNode body) {
        return Stream.of("statusUpdate", "task")
                .anyMatch(kind -> body.path(kind).at("/status/state").asText().equals("TASK_STATE_COMPLETED"));
    }

    Model.PushConfig setPushConfig(Model.PushConfig config) throws Exception {
        return Convert.fromSdk(agent.unary.createTaskPushNotificationConfiguration(Convert.toSdk(config), null));
    }

    List<Model.PushConfig> listPushConfigs(String taskId) throws Exception {
        var result = agent.unary.listTaskPushNotificationConfigurations(new ListTaskPushNotificationConfigParams(taskId), null);
        return result.configs().stream().map(Convert::fromSdk).toList();
    }

    AgentCard extendedCard() throws Exception {
        return agent.unary.getExtendedAgentCard(null);
    }

    Model.Page listOneTask(String contextId, String pageToken) throws Exception {
        var page = agent.unary.listTasks(new ListTasksParams(contextId, null, 1, pageToken, null, null, null, ""), null);
        return new Model.Page(page.tasks().stream().map(Task::id).toList(), page.totalSize(),
                Objects.requireNonNullElse(page.nextPageToken(), ""));
    }
}
