package interop;

import interop.Model.Kind;
import io.a2a.spec.*;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;

/** Between the model and the objects of SDK 0.3. */
final class Convert {
    static List<Part<?>> toSdk(List<Model.Part> parts) {
        return parts.stream().<Part<?>>map(Convert::toSdk).toList();
    }

    @SuppressWarnings("unchecked")
    private static Part<?> toSdk(Model.Part part) {
        Object content = part.content();
        return switch (part.kind()) {
            case TEXT -> new TextPart((String) content, part.metadata());
            case BYTES -> new FilePart(new FileWithBytes(part.mediaType(), part.filename(), (String) content), part.metadata());
            case URL -> new FilePart(new FileWithUri(part.mediaType(), part.filename(), (String) content), part.metadata());
            case DATA -> new DataPart((Map<String, Object>) content, part.metadata());
        };
    }

    static Message toSdk(Model.Message message) {
        return new Message.Builder()
                .role(Message.Role.valueOf(message.role()))
                .taskId(message.taskId())
                .contextId(message.contextId())
                .parts(toSdk(message.parts()))
                .metadata(message.metadata())
                .build();
    }

    static TaskPushNotificationConfig toSdk(Model.PushConfig config) {
        var authentication = config.schemes() == null
                ? null
                : new PushNotificationAuthenticationInfo(config.schemes(), config.credentials());
        return new TaskPushNotificationConfig(
                config.taskId(), new PushNotificationConfig(config.url(), config.token(), authentication, config.id()));
    }

    private static List<Model.Part> fromSdk(List<Part<?>> parts) {
        return parts.stream().map(Convert::fromSdk).toList();
    }

    private static Model.Part fromSdk(Part<?> part) {
        if (part instanceof TextPart text) {
            return new Model.Part(Kind.TEXT, text.getText(), null, null, part.getMetadata());
        }
        if (part instanceof DataPart data) {
            return new Model.Part(Kind.DATA, data.getData(), null, null, part.getMetadata());
        }
        FileContent file = ((FilePart) part).getFile();
        return file instanceof FileWithBytes inline
                ? new Model.Part(Kind.BYTES, inline.bytes(), file.name(), file.mimeType(), part.getMetadata())
                : new Model.Part(Kind.URL, ((FileWithUri) file).uri(), file.name(), file.mimeType(), part.getMetadata());
    }

    static Model.Message fromSdk(Message message) {
        return new Model.Message(message.getRole().name(), message.getTaskId(), message.getContextId(),
                fromSdk(message.getParts()), message.getMetadata());
    }

    static Model.Task fromSdk(Task task) {
        return new Model.Task(task.getId(), task.getContextId(), task.getStatus().state().name(),
                Model.orEmpty(task.getArtifacts()).stream().map(artifact -> fromSdk(artifact.parts())).toList(),
                Model.orEmpty(task.getHistory()).stream().map(Message::getMessageId).toList());
    }

    static Model.Event fromSdk(UpdateEvent event) {
        if (event instanceof TaskStatusUpdateEvent update) {
            return new Model.Status(update.getStatus().state().name(), update.isFinal());
        }
        var update = (TaskArtifactUpdateEvent) event;
        return new Model.Chunk(update.getTaskId(), fromSdk(update.getArtifact().parts()),
                Boolean.TRUE.equals(update.isAppend()), Boolean.TRUE.equals(update.isLastChunk()));
    }

    static Model.PushConfig fromSdk(TaskPushNotificationConfig holder) {
        var config = holder.pushNotificationConfig();
        var authentication = config.authentication();
        return new Model.PushConfig(holder.taskId(), config.id(), config.url(), config.token(),
                authentication == null ? null : authentication.schemes(),
                authentication == null ? null : authentication.credentials());
    }

    static List<Model.Endpoint> endpoints(AgentCard card) {
        var preferred = new AgentInterface(card.preferredTransport(), card.url());
        return Stream.concat(Stream.of(preferred), Model.orEmpty(card.additionalInterfaces()).stream())
                .distinct()
                .map(each -> new Model.Endpoint(each.transport(), card.protocolVersion(), each.url()))
                .toList();
    }
}
