package interop;

import com.fasterxml.jackson.core.json.JsonWriteFeature;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.stream.Stream;

/** Prints one JSON line per scenario, and exits with 0 only if all of them pass. */
public final class ClientMain {
    record Result(String scenario, boolean ok, String detail) {}

    private static final int SCENARIO_TIMEOUT_SECONDS = 20;
    private static final int DETAIL_LENGTH = 500;

    public static void main(String[] args) throws Exception {
        Options options = new Options(
                args, "--url", "--secured-url", "--binding", "--only", "--skip", "--extra", "--webhook-port");
        String base = options.base("--url");
        String securedBase = options.has("--secured-url") ? options.base("--secured-url") : base + "secured/";
        String binding = options.binding();
        List<String> names = chosen(options);
        Webhook webhook = new Webhook(options.has("--webhook-port") ? Integer.parseInt(options.one("--webhook-port")) : 0);
        boolean allOk = true;
        for (String name : names) {
            // Each scenario gets a fresh client and card, so that failures do not cascade.
            Result result = attempt(name, new FutureTask<>(() -> new Suite(base, securedBase, binding, webhook).run(name)));
            allOk &= result.ok();
            System.out.println(Checks.JSON.writer().with(JsonWriteFeature.ESCAPE_NON_ASCII).writeValueAsString(result));
        }
        System.exit(allOk ? 0 : 1);
    }

    private static List<String> chosen(Options options) {
        List<String> known = Stream.concat(Suite.STANDARD.stream(), Suite.EXTRA.stream())
                .filter(name -> !Calls.LACKS.contains(name))
                .toList();
        if (!known.containsAll(options.all("--only"))) {
            throw new IllegalArgumentException("unknown scenarios in " + options.all("--only") + "; choose from " + known);
        }
        var names = new ArrayList<>(options.has("--only") ? options.all("--only") : known);
        if (!options.has("--only") && !options.has("--extra")) {
            names.removeAll(Suite.EXTRA);
        }
        names.removeAll(options.all("--skip"));
        return names;
    }

    private static Result attempt(String name, FutureTask<String> run) throws InterruptedException {
        new Thread(run).start();
        try {
            return new Result(name, true, run.get(SCENARIO_TIMEOUT_SECONDS, TimeUnit.SECONDS));
        } catch (TimeoutException error) {
            run.cancel(true);
            return new Result(name, false, "no result in " + SCENARIO_TIMEOUT_SECONDS + " s");
        } catch (ExecutionException error) {
            String detail = String.join(" <- ", Stream.iterate(error.getCause(), Objects::nonNull, Throwable::getCause)
                    .map(cause -> cause.getClass().getSimpleName() + ": " + cause.getMessage())
                    .toList());
            return new Result(name, false, detail.substring(0, Math.min(detail.length(), DETAIL_LENGTH)));
        }
    }
}
