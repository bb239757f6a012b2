package interop;

import com.fasterxml.jackson.databind.node.ObjectNode;
import interop.Model.Kind;
import interop.Model.Part;
import io.a2a.spec.AgentCard;
import java.nio.charset.StandardCharsets;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.Arrays;
import java.util.Base64;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;

/** The values that the peers in every language agree on. The Python peers say why each was chosen. */
final class Fixtures {
    static final String HOST = "127.0.0.1";
    static final List<String> CHUNKS = List.of("one ", "two ", "three");
    static final String TEXT = "héllo 世界 🙂\u2028second\nthird";
    static final byte[] FILE_BYTES = "\0\u00fb\u00ef\u00be\u00ff\u00ff\u00fe binary".getBytes(StandardCharsets.ISO_8859_1);
    static final byte[] AGENT_FILE = "\u00fb\u00ff\u00bf\0\u0080 from the agent".getBytes(StandardCharsets.ISO_8859_1);
    static final String FILE_URI = "https://files.example/report.pdf?a=1&b=%20";
    static final Map<String, Object> DATA = Map.of(
            "kind", "text",
            "snake_case", Arrays.asList(1, 2.5, null, true),
            "nested", Map.of("role", "user", "empty", Map.of()));
    static final Map<String, Object> METADATA =
            Map.of("trace_id", "t-1", "parts", Map.of("state", "TASK_STATE_WORKING"));
    static final Map<String, Object> PART_METADATA = Map.of("lang", "mixed");
    static final String MISSING_TASK = "00000000-0000-4000-8000-000000000000";
    static final String OAUTH_FLOWS = """
            {"clientCredentials": {"tokenUrl": "https://auth.example/token", "scopes": {"read": "Read", "write": "Write"}}}""";

    static Part text(String text) {
        return new Part(Kind.TEXT, text);
    }

    static Part file(byte[] content, String name) {
        return new Part(Kind.BYTES, Base64.getEncoder().encodeToString(content), name, "application/octet-stream", null);
    }

    static AgentCard withSecurity(AgentCard card) throws Exception {
        ObjectNode json = (ObjectNode) Checks.JSON.readTree(Cards.write(card));
        json.setAll((ObjectNode) Checks.JSON.readTree(Cards.SECURITY));
        return Cards.parse(json.toString());
    }

    /** The answer to the command "digest": the hash of what the agent received, and a file of its own. */
    static List<Part> digestParts(byte[] received) {
        try {
            byte[] hash = MessageDigest.getInstance("SHA-256").digest(received);
            return List.of(text(HexFormat.of().formatHex(hash)), file(AGENT_FILE, null));
        } catch (NoSuchAlgorithmException error) {
            throw new IllegalStateException(error);
        }
    }
}
