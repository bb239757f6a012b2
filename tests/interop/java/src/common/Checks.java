package interop;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.util.Comparator;

final class Checks {
    static final ObjectMapper JSON = new ObjectMapper();

    // Protobuf turns 1 into 1.0, which is the same number in JSON.
    private static final Comparator<JsonNode> BY_VALUE =
            (a, b) -> a.isNumber() && b.isNumber() ? Double.compare(a.asDouble(), b.asDouble()) : a.equals(b) ? 0 : 1;

    static void check(boolean condition, String problem) {
        if (!condition) {
            throw new AssertionError(problem);
        }
    }

    /** Compares two values as JSON. Of two lists of one length, it names the first item that differs. */
    static void same(Object actual, Object expected, String what) {
        JsonNode got = JSON.valueToTree(actual);
        JsonNode wanted = JSON.valueToTree(expected);
        if (got.isArray() && wanted.isArray() && got.size() == wanted.size()) {
            for (int i = 0; i < got.size(); i++) {
                same(got.get(i), wanted.get(i), what + "[" + i + "]");
            }
        } else {
            check(got.equals(BY_VALUE, wanted), what + ": expected " + wanted + ", got " + got);
        }
    }

    /** A card that points past the gateway would make every scenario pass for nothing. */
    static void checkUnder(String base, String url) {
        check((url + "/").startsWith(base), url + " is not under " + base);
    }
}
