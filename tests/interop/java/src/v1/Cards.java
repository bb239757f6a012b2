package interop;

import com.google.protobuf.util.JsonFormat;
import io.a2a.grpc.utils.ProtoUtils;
import io.a2a.jsonrpc.common.json.JsonUtil;
import io.a2a.spec.AgentCard;
import java.util.Map;

/** Cards as JSON, read and written by SDK 1.x. */
final class Cards {
    static final String SECURITY = """
            {"securityRequirements": [{"schemes": {"bearer": {}}}, {"schemes": {"oauth": {"list": ["read", "write"]}}}],
             "securitySchemes": {"bearer": {"httpAuthSecurityScheme": {"scheme": "bearer"}},
                                 "oauth": {"oauth2SecurityScheme": {"flows": %s}}}}
            """.formatted(Fixtures.OAUTH_FLOWS);

    /** Reads a card as the final releases do. This one's resolver drops the URL's path and refuses unknown fields. */
    static AgentCard fetch(String base) throws Exception {
        var response = new Http(base, Map.of()).createGet().url(base + ".well-known/agent-card.json").get();
        Checks.check(response.success(), "the card's status is " + response.status());
        return parse(response.body());
    }

    static String write(AgentCard card) throws Exception {
        return JsonUtil.toJson(card);
    }

    static AgentCard parse(String json) throws Exception {
        var proto = io.a2a.grpc.AgentCard.newBuilder();
        JsonFormat.parser().ignoringUnknownFields().merge(json, proto);
        return ProtoUtils.FromProto.agentCard(proto);
    }
}
