package interop;

import io.a2a.client.http.A2ACardResolver;
import io.a2a.spec.AgentCard;
import io.a2a.util.Utils;
import java.util.Map;

/** Cards as JSON, read and written by SDK 0.3. */
final class Cards {
    static final String SECURITY = """
            {"security": [{"bearer": []}, {"oauth": ["read", "write"]}],
             "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}, "oauth": {"type": "oauth2", "flows": %s}}}
            """.formatted(Fixtures.OAUTH_FLOWS);

    static AgentCard fetch(String base) throws Exception {
        // The SDK's default path starts with a slash, so it would look for the card at the root of the host.
        return new A2ACardResolver(new Http(base, Map.of()), base, ".well-known/agent-card.json").getAgentCard();
    }

    static AgentCard parse(String json) throws Exception {
        return Utils.OBJECT_MAPPER.readValue(json, AgentCard.class);
    }

    static String write(AgentCard card) {
        return Utils.toJsonString(card);
    }
}
