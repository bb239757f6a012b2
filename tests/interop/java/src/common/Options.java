package interop;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** A command line, on which each flag is followed by its values. */
final class Options {
    private final Map<String, List<String>> flags = new HashMap<>();

    Options(String[] args, String... known) {
        List<String> values = null;
        for (String arg : args) {
            if (List.of(known).contains(arg)) {
                values = flags.computeIfAbsent(arg, flag -> new ArrayList<>());
            } else if (values == null || arg.startsWith("--")) {
                throw new IllegalArgumentException("unknown argument " + arg + "; the flags are " + List.of(known));
            } else {
                values.add(arg);
            }
        }
    }

    boolean has(String flag) {
        return flags.containsKey(flag);
    }

    List<String> all(String flag) {
        return flags.getOrDefault(flag, List.of());
    }

    String one(String flag) {
        if (all(flag).size() != 1) {
            throw new IllegalArgumentException(flag + " needs one value");
        }
        return all(flag).get(0);
    }

    /** A base URL, with one final slash. */
    String base(String flag) {
        return one(flag).replaceFirst("/*$", "/");
    }

    /** The binding, as a card names it. */
    String binding() {
        return switch (one("--binding")) {
            case "jsonrpc" -> "JSONRPC";
            case "rest" -> "HTTP+JSON";
            default -> throw new IllegalArgumentException("--binding is jsonrpc or rest");
        };
    }
}
