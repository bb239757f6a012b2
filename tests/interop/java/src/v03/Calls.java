package interop;

import com.fasterxml.jackson.databind.JsonNode;
import io.a2a.client.Client;
import io.a2a.client.ClientBuilder;
import io.a2a.client.ClientEvent;
import io.a2a.client.transport.jsonrpc.JSONRPCTransport;
import io.a2a.client.transport.jsonrpc.JSONRPCTransportConfig;
import io.a2a.client.transport.rest.RestErrorMapper;
import io.a2a.client.transport.rest.RestTransport;
import io.a2a.client.transport.rest.RestTransportConfig;
import io.a2a.spec.*;
import java.util.List;
import java.util.Map;
import java.util.function.BiConsumer;
import java.util.function.Consumer;
import java.util.stream.Stream;

/** The client's calls that SDK 0.3 spells in its own way. */
record Calls(Connection agent) {
    /** These scenarios test what only 1.0 promises. */
    static final List<String> LACKS = List.of("list_tasks", "subscribe_snapshot", "history_zero", "data_values");

    static final boolean QUESTION_IS_FINAL = true;

    static final Map<String, String> HEADERS = Map.of();

    static ClientBuilder withTransport(ClientBuilder builder, Connection agent) {
        return agent.rest
                ? builder.withTransport(RestTransport.class, new RestTransportConfig(agent.http))
                : builder.withTransport(JSONRPCTransport.class, new JSONRPCTransportConfig(agent.http));
    }

    static void subscribe(Client client, TaskIdParams task, List<BiConsumer<ClientEvent, AgentCard>> events,
            Consumer<Throwable> errors) throws Exception {
        client.resubscribe(task, events, errors, null);
    }

    static boolean isNotification(JsonNode body) {
        return body.path("kind").asText().equals("task") && Stream.of("id", "contextId", "status").allMatch(body::has);
    }

    static boolean isCompletion(JsonNode body) {
        return isNotification(body) && body.at("/status/state").asText().equals("completed");
    }

    Model.PushConfig setPushConfig(Model.PushConfig config) throws Exception {
        return Convert.fromSdk(agent.unary.setTaskPushNotificationConfiguration(Convert.toSdk(config), null));
    }

    List<Model.PushConfig> listPushConfigs(String taskId) throws Exception {
        var params = new ListTaskPushNotificationConfigParams(taskId);
        return agent.unary.listTaskPushNotificationConfigurations(params, null).stream().map(Convert::fromSdk).toList();
    }

    /** Over HTTP+JSON a client that was given a card never asks for the extended one, so this sends the SDK's request. */
    AgentCard extendedCard() throws Exception {
        if (!agent.rest) {
            return agent.unary.getAgentCard(null);
        }
        var endpoint = Convert.endpoints(agent.card).stream().filter(each -> each.binding().equals("HTTP+JSON")).findFirst();
        var response = agent.http.createGet().url(endpoint.orElseThrow().url().replaceFirst("/*$", "/v1/card")).get();
        if (!response.success()) {
            throw RestErrorMapper.mapRestError(response);
        }
        return Cards.parse(response.body());
    }

    Model.Page listOneTask(String contextId, String pageToken) {
        throw new UnsupportedOperationException("0.3 has no call to list tasks");
    }
}
