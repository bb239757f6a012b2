package interop;

import java.util.List;
import java.util.Map;

/** What the scenarios and the agent's behaviour see of the SDK's objects, whose accessors differ between its lines. */
final class Model {
    enum Kind { TEXT, BYTES, URL, DATA }

    /** The content of bytes is their base64 form. Empty metadata counts as absent. */
    record Part(Kind kind, Object content, String filename, String mediaType, Map<String, Object> metadata) {
        Part {
            metadata = metadata == null || metadata.isEmpty() ? null : metadata;
        }

        Part(Kind kind, Object content) {
            this(kind, content, null, null, null);
        }
    }

    sealed interface Event {
        /** The kind of the event, or the state if it is a status update. */
        default String label() {
            return this instanceof Status status ? status.state() : getClass().getSimpleName();
        }
    }

    record Message(String role, String taskId, String contextId, List<Part> parts, Map<String, Object> metadata)
            implements Event {}

    record Task(String id, String contextId, String state, List<List<Part>> artifacts, List<String> historyIds)
            implements Event {}

    record Status(String state, boolean isFinal) implements Event {}

    record Chunk(String taskId, List<Part> parts, boolean append, boolean lastChunk) implements Event {}

    record PushConfig(String taskId, String id, String url, String token, List<String> schemes, String credentials) {}

    record Endpoint(String binding, String version, String url) {}

    record Page(List<String> taskIds, int totalSize, String nextToken) {}

    static <T> List<T> orEmpty(List<T> list) {
        return list == null ? List.of() : list;
    }
}
