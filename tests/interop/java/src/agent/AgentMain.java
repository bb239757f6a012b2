package interop;

import io.quarkus.runtime.Quarkus;
import io.quarkus.runtime.annotations.QuarkusMain;
import io.quarkus.vertx.web.Route;
import io.quarkus.vertx.web.RouteFilter;
import io.vertx.ext.web.RoutingContext;

/** Serves the test agent on loopback, on one binding. */
@QuarkusMain
public class AgentMain {
    static String url;
    static String binding;

    public static void main(String[] args) {
        Options options = new Options(args, "--port", "--binding");
        binding = options.binding();
        url = "http://" + Fixtures.HOST + ":" + options.one("--port");
        System.setProperty("quarkus.http.host", Fixtures.HOST);
        System.setProperty("quarkus.http.port", options.one("--port"));
        // One build holds both bindings, and the SDK would warn that the card names only one.
        System.setProperty("io.a2a.transport.skipValidation", "true");
        Quarkus.run();
    }

    /** The card again, with security that nothing enforces, as the SDK writes it. */
    @Route(path = "/secured/.well-known/agent-card.json", methods = Route.HttpMethod.GET, produces = "application/json")
    String securedCard() throws Exception {
        return Cards.write(Fixtures.withSecurity(Agent.publicCard()));
    }

    /** Hides the routes of the binding that was not asked for. */
    @RouteFilter
    void oneBinding(RoutingContext context) {
        String path = context.normalizedPath();
        if (path.contains("/.well-known/") || path.equals("/") == binding.equals("JSONRPC")) {
            context.next();
        } else {
            context.response().setStatusCode(404).end();
        }
    }
}
