package interop;

import com.fasterxml.jackson.databind.JsonNode;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;

/** Receives push notifications on loopback, until the process ends. */
final class Webhook {
    record Delivery(String token, JsonNode body) {}

    final List<Delivery> deliveries = new CopyOnWriteArrayList<>();
    final String url;

    Webhook(int port) throws IOException {
        HttpServer server = HttpServer.create(new InetSocketAddress(Fixtures.HOST, port), 0);
        server.createContext("/hook", exchange -> {
            String token = exchange.getRequestHeaders().getFirst("X-A2A-Notification-Token");
            deliveries.add(new Delivery(token, Checks.JSON.readTree(exchange.getRequestBody())));
            exchange.sendResponseHeaders(204, -1);
            exchange.close();
        });
        server.start();
        url = "http://" + Fixtures.HOST + ":" + server.getAddress().getPort() + "/hook";
    }
}
