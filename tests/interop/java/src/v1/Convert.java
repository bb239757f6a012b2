package interop;

import interop.Model.Kind;
import io.a2a.spec.*;
import java.util.List;

/** Between the model and the objects of SDK 1.x. */
final class Convert {
    static List<Part<?>> toSdk(List<Model.Part> parts) {
        return parts.stream().<Part<?>>map(Convert::toSdk).toList();
    }

    private static Part<?> toSdk(Model.Part part) {
        Object content = part.content();
        return switch (part.kind()) {
            case TEXT -> new TextPart((String) content, part.metadata());
            case BYTES -> new FilePart(new FileWithBytes(part.mediaType(), part.filename(), (String) content), part.metadata());
            case URL -> new FilePart(new FileWithUri(part.mediaType(), part.filename(), (String) content), part.metadata());
            case DATA -> new DataPart(content, part.metadata());
        };
    }

    static Message toSdk(Model.Message message) {
        return Message.builder()
                .role(Message.Role.valueOf("ROLE_" + message.role()))
                .taskId(message.taskId())
                .contextId(message.contextId())
                .parts(toSdk(message.parts()))
                .metadata(message.metadata())
                .build();
    }

    static TaskPushNotificationConfig toSdk(Model.PushConfig config) {
        var authentication = config.schemes() == null ? null : new AuthenticationInfo(config.schemes().get(0), config.credentials());
        return new TaskPushNotificationConfig(
                config.taskId(), new PushNotificationConfig(config.url(), config.token(), authentication, config.id()), "");
    }

    private static List<Model.Part> fromSdk(List<Part<?>> parts) {
        return parts.stream().map(Convert::fromSdk).toList();
    }

    private static Model.Part fromSdk(Part<?> part) {
        if (part instanceof TextPart text) {
            return new Model.Part(Kind.TEXT, text.text(), null, null, text.metadata());
        }
        if (part instanceof DataPart data) {
            return new Model.Part(Kind.DATA, data.data(), null, null, data.metadata());
        }
        FilePart holder = (FilePart) part;
        FileContent file = holder.file();
        return file instanceof FileWithBytes inline
                ? new Model.Part(Kind.BYTES, inline.bytes(), file.name(), file.mimeType(), holder.metadata())
                : new Model.Part(Kind.URL, ((FileWithUri) file).uri(), file.name(), file.mimeType(), holder.metadata());
    }

    static Model.Message fromSdk(Message message) {
        return new Model.Message(message.role().name().replace("ROLE_", ""), message.taskId(), message.contextId(),
                fromSdk(message.parts()), message.metadata());
    }

    static Model.Task fromSdk(Task task) {
        return new Model.Task(task.id(), task.contextId(), state(task.status()),
                Model.orEmpty(task.artifacts()).stream().map(artifact -> fromSdk(artifact.parts())).toList(),
                Model.orEmpty(task.history()).stream().map(Message::messageId).toList());
    }

    static Model.Event fromSdk(UpdateEvent event) {
        if (event instanceof TaskStatusUpdateEvent update) {
            return new Model.Status(state(update.status()), update.isFinal());
        }
        var update = (TaskArtifactUpdateEvent) event;
        return new Model.Chunk(update.taskId(), fromSdk(update.artifact().parts()),
                Boolean.TRUE.equals(update.append()), Boolean.TRUE.equals(update.lastChunk()));
    }

    static Model.PushConfig fromSdk(TaskPushNotificationConfig holder) {
        var config = holder.config();
        var authentication = config.authentication();
        return new Model.PushConfig(holder.taskId(), config.id(), config.url(), config.token(),
                authentication == null ? null : List.of(authentication.scheme()),
                authentication == null ? null : authentication.credentials());
    }

    static List<Model.Endpoint> endpoints(AgentCard card) {
        return card.supportedInterfaces().stream()
                .map(each -> new Model.Endpoint(each.protocolBinding(), each.protocolVersion(), each.url()))
                .toList();
    }

    private static String state(TaskStatus status) {
        return status.state().name().replace("TASK_STATE_", "");
    }
}
