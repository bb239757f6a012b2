package interop;

import interop.Model.Kind;
import interop.Model.Message;
import interop.Model.Part;
import java.io.ByteArrayOutputStream;
import java.util.Base64;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

/** What an agent does with a message. The first text part is the command. */
final class Behaviour {
    /** The events that an agent can publish while it handles one message. */
    interface Turn {
        void reply(List<Part> parts, Map<String, Object> metadata);

        void submit();

        /** The words may be null. */
        void status(String state, String words);

        void artifact(List<Part> parts, String id, String name, Boolean append, Boolean lastChunk);
    }

    // The SDK's servers can reorder events that come in a burst, so there are gaps between them.
    private static final int EVENT_GAP_MILLIS = 30;
    private static final int SLOW_UPDATES = 50;
    private static final int SLOW_INTERVAL_MILLIS = 200;
    private static final Set<String> cancelled = ConcurrentHashMap.newKeySet();

    static void execute(Message message, String taskId, boolean followUp, Turn turn) {
        // The validator's test counts these lines.
        System.out.println("received a message");
        List<Part> parts = message.parts();
        String command = contents(parts, Kind.TEXT).stream().findFirst().orElse("");
        if (followUp) {
            // Any follow-up completes the task.
            runTask(command.equals("more") ? command : "task", parts, taskId, turn);
            return;
        }
        switch (command) {
            case "reply" -> turn.reply(parts, message.metadata());
            case "digest" -> {
                var received = new ByteArrayOutputStream();
                contents(parts, Kind.BYTES).forEach(file -> received.writeBytes(Base64.getDecoder().decode(file)));
                turn.reply(Fixtures.digestParts(received.toByteArray()), message.metadata());
            }
            default -> {
                turn.submit();
                runTask(command, parts, taskId, turn);
            }
        }
    }

    /** The SDK does not interrupt a cancelled task's thread, so a slow task has to be told. */
    static void stop(String taskId) {
        cancelled.add(taskId);
    }

    private static void runTask(String command, List<Part> parts, String taskId, Turn turn) {
        pause(EVENT_GAP_MILLIS);
        switch (command) {
            case "ask" -> turn.status("INPUT_REQUIRED", "Which one?");
            case "fail" -> turn.status("FAILED", "Failed on request.");
            case "stream" -> {
                turn.status("WORKING", null);
                pause(EVENT_GAP_MILLIS);
                addChunks(turn, 0, 1, 2);
                turn.status("COMPLETED", null);
            }
            case "draft" -> {
                addChunks(turn, 0);
                turn.status("INPUT_REQUIRED", "Which one?");
            }
            case "more" -> {
                addChunks(turn, 1, 2);
                turn.status("COMPLETED", null);
            }
            case "slow" -> {
                for (int i = 0; i <= SLOW_UPDATES; i++) {
                    pause(SLOW_INTERVAL_MILLIS);
                    if (cancelled.remove(taskId)) {
                        return;
                    }
                    turn.status(i < SLOW_UPDATES ? "WORKING" : "COMPLETED", null);
                }
            }
            default -> {
                turn.artifact(parts, "echo", "echo", null, null);
                pause(EVENT_GAP_MILLIS);
                turn.status("COMPLETED", null);
            }
        }
    }

    private static void addChunks(Turn turn, int... numbers) {
        for (int n : numbers) {
            boolean last = n == Fixtures.CHUNKS.size() - 1;
            turn.artifact(List.of(Fixtures.text(Fixtures.CHUNKS.get(n))), "chunks", null, n > 0, last);
            pause(EVENT_GAP_MILLIS);
        }
    }

    private static void pause(int millis) {
        try {
            Thread.sleep(millis);
        } catch (InterruptedException shutdown) {
            Thread.currentThread().interrupt();
        }
    }

    private static List<String> contents(List<Part> parts, Kind kind) {
        return parts.stream().filter(part -> part.kind() == kind).map(part -> (String) part.content()).toList();
    }
}
