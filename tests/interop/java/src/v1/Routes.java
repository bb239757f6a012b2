package interop;

import io.a2a.grpc.utils.JSONRPCUtils;
import io.a2a.jsonrpc.common.json.IdJsonMappingException;
import io.a2a.jsonrpc.common.json.InvalidParamsJsonMappingException;
import io.a2a.jsonrpc.common.json.JsonProcessingException;
import io.a2a.jsonrpc.common.json.MethodNotFoundJsonMappingException;
import io.a2a.jsonrpc.common.wrappers.*;
import io.a2a.server.ServerCallContext;
import io.a2a.server.auth.UnauthenticatedUser;
import io.a2a.server.util.sse.SseFormatter;
import io.a2a.spec.InvalidParamsError;
import io.a2a.spec.InvalidRequestError;
import io.a2a.spec.JSONParseError;
import io.a2a.spec.MethodNotFoundError;
import io.a2a.transport.jsonrpc.handler.JSONRPCHandler;
import io.a2a.transport.rest.handler.RestHandler;
import io.a2a.transport.rest.handler.RestHandler.HTTPRestResponse;
import io.a2a.transport.rest.handler.RestHandler.HTTPRestStreamingResponse;
import io.smallrye.mutiny.Multi;
import io.vertx.ext.web.Route;
import io.vertx.ext.web.Router;
import io.vertx.ext.web.RoutingContext;
import io.vertx.ext.web.handler.BodyHandler;
import jakarta.enterprise.event.Observes;
import jakarta.inject.Inject;
import jakarta.inject.Singleton;
import java.util.HashMap;
import java.util.Set;
import java.util.concurrent.Flow;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.BiFunction;
import java.util.function.Function;

/** Stands in for the reference servers of SDK 1.x. The SDK's handlers parse every request and write every body. */
@Singleton
public class Routes {
    private static final String TENANT = "";
    private static final String TASK = "/tasks/(?<task>[^/:]+)";
    private static final String CONFIGS = TASK + "/pushNotificationConfigs";
    private static final String CONFIG = CONFIGS + "/(?<config>[^/]+)";

    @Inject
    JSONRPCHandler rpc;

    @Inject
    RestHandler rest;

    /** One request, with what the handlers need of it. */
    private record Call(RoutingContext http, ServerCallContext context) {
        Call(RoutingContext http) {
            this(http, new ServerCallContext(
                    UnauthenticatedUser.INSTANCE, new HashMap<>(), Set.of(), http.request().getHeader("A2A-Version")));
        }

        String body() {
            return http.body().asString();
        }

        String text(String name) {
            return http.request().getParam(name);
        }

        Integer number(String name) {
            return text(name) == null ? null : Integer.valueOf(text(name));
        }
    }

    void register(@Observes Router router) {
        router.route().handler(BodyHandler.create(false));
        router.post("/").blockingHandler(http -> jsonRpc(new Call(http)), false);
        on(router.get("/.well-known/agent-card.json"), c -> rest.getAgentCard());
        on(router.get("/extendedAgentCard"), c -> rest.getExtendedAgentCard(c.context, TENANT));
        on(router.postWithRegex("/message:send"), c -> rest.sendMessage(c.context, TENANT, c.body()));
        on(router.postWithRegex("/message:stream"), c -> rest.sendStreamingMessage(c.context, TENANT, c.body()));
        on(router.get("/tasks"), c -> rest.listTasks(c.context, TENANT, c.text("contextId"), c.text("status"),
                c.number("pageSize"), c.text("pageToken"), c.number("historyLength"), c.text("statusTimestampAfter"),
                Boolean.valueOf(c.text("includeArtifacts"))));
        on(router.getWithRegex(TASK), c -> rest.getTask(c.context, TENANT, c.text("task"), c.number("historyLength")));
        on(router.postWithRegex(TASK + ":cancel"), c -> rest.cancelTask(c.context, TENANT, c.text("task")));
        on(router.postWithRegex(TASK + ":subscribe"), c -> rest.subscribeToTask(c.context, TENANT, c.text("task")));
        on(router.postWithRegex(CONFIGS),
                c -> rest.createTaskPushNotificationConfiguration(c.context, TENANT, c.body(), c.text("task")));
        on(router.getWithRegex(CONFIGS),
                c -> rest.listTaskPushNotificationConfigurations(c.context, TENANT, c.text("task"), 0, ""));
        on(router.getWithRegex(CONFIG),
                c -> rest.getTaskPushNotificationConfiguration(c.context, TENANT, c.text("task"), c.text("config")));
        on(router.deleteWithRegex(CONFIG),
                c -> rest.deleteTaskPushNotificationConfiguration(c.context, TENANT, c.text("task"), c.text("config")));
    }

    private static void on(Route route, Function<Call, HTTPRestResponse> handler) {
        route.blockingHandler(http -> {
            Call call = new Call(http);
            HTTPRestResponse answer = handler.apply(call);
            if (answer instanceof HTTPRestStreamingResponse streaming) {
                stream(call, streaming.getPublisher(), SseFormatter::formatJsonAsSSE);
            } else {
                http.response().setStatusCode(answer.getStatusCode())
                        .putHeader("Content-Type", answer.getContentType())
                        .end(answer.getBody());
            }
        }, false);
    }

    private void jsonRpc(Call call) {
        A2ARequest<?> request;
        try {
            request = JSONRPCUtils.parseRequestBody(call.body(), TENANT);
        } catch (JsonProcessingException | RuntimeException error) {
            answer(call, refusal(error));
            return;
        }
        if (request instanceof SendStreamingMessageRequest send) {
            stream(call, rpc.onMessageSendStream(send, call.context), SseFormatter::formatResponseAsSSE);
        } else if (request instanceof SubscribeToTaskRequest subscribe) {
            stream(call, rpc.onSubscribeToTask(subscribe, call.context), SseFormatter::formatResponseAsSSE);
        } else {
            answer(call, unary(request, call.context));
        }
    }

    private A2AResponse<?> unary(A2ARequest<?> request, ServerCallContext context) {
        return request instanceof SendMessageRequest r ? rpc.onMessageSend(r, context)
                : request instanceof GetTaskRequest r ? rpc.onGetTask(r, context)
                : request instanceof ListTasksRequest r ? rpc.onListTasks(r, context)
                : request instanceof CancelTaskRequest r ? rpc.onCancelTask(r, context)
                : request instanceof CreateTaskPushNotificationConfigRequest r ? rpc.setPushNotificationConfig(r, context)
                : request instanceof GetTaskPushNotificationConfigRequest r ? rpc.getPushNotificationConfig(r, context)
                : request instanceof ListTaskPushNotificationConfigRequest r ? rpc.listPushNotificationConfig(r, context)
                : request instanceof DeleteTaskPushNotificationConfigRequest r ? rpc.deletePushNotificationConfig(r, context)
                : rpc.onGetExtendedCardRequest((GetExtendedAgentCardRequest) request, context);
    }

    private static A2AErrorResponse refusal(Exception error) {
        String words = error.getMessage();
        if (!(error instanceof IdJsonMappingException known)) {
            return new A2AErrorResponse(new JSONParseError(words));
        }
        return new A2AErrorResponse(known.getId(),
                error instanceof MethodNotFoundJsonMappingException ? new MethodNotFoundError(null, words, null)
                        : error instanceof InvalidParamsJsonMappingException ? new InvalidParamsError(words)
                        : new InvalidRequestError(words));
    }

    private static void answer(Call call, A2AResponse<?> response) {
        // The SDK's only public way to write any response is as an event, so the JSON is taken out of one.
        String event = SseFormatter.formatResponseAsSSE(response, 0);
        call.http.response().putHeader("Content-Type", "application/json")
                .end(event.substring("data: ".length(), event.lastIndexOf("\nid: ")));
    }

    private static <T> void stream(Call call, Flow.Publisher<T> events, BiFunction<T, Long, String> format) {
        var response = call.http.response().setChunked(true).putHeader("Content-Type", "text/event-stream");
        response.closeHandler(closed -> call.context.invokeEventConsumerCancelCallback());
        var ids = new AtomicLong();
        Multi.createFrom().publisher(events).subscribe()
                .with(event -> response.write(format.apply(event, ids.getAndIncrement())), call.http::fail, response::end);
    }
}
