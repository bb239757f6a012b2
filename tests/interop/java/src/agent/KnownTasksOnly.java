package interop;

import io.a2a.server.ServerCallContext;
import io.a2a.server.requesthandlers.RequestHandler;
import io.a2a.server.tasks.TaskStore;
import io.a2a.spec.EventKind;
import io.a2a.spec.MessageSendParams;
import io.a2a.spec.StreamingEventKind;
import io.a2a.spec.TaskNotFoundError;
import jakarta.annotation.Priority;
import jakarta.decorator.Decorator;
import jakarta.decorator.Delegate;
import jakarta.inject.Inject;
import java.util.concurrent.Flow;

/** The SDK creates a task under any id that a message names, and the missing task would then exist for every client. */
@Decorator
@Priority(1)
public abstract class KnownTasksOnly implements RequestHandler {
    @Inject
    @Delegate
    RequestHandler sdk;

    @Inject
    TaskStore tasks;

    @Override
    public EventKind onMessageSend(MessageSendParams params, ServerCallContext context) {
        return sdk.onMessageSend(checked(params), context);
    }

    @Override
    public Flow.Publisher<StreamingEventKind> onMessageSendStream(MessageSendParams params, ServerCallContext context) {
        return sdk.onMessageSendStream(checked(params), context);
    }

    private MessageSendParams checked(MessageSendParams params) {
        String id = Convert.fromSdk(params.message()).taskId();
        if (id != null && !id.isEmpty() && tasks.get(id) == null) {
            throw new TaskNotFoundError();
        }
        return params;
    }
}
