"""The table of rules: each code with its level, its check and its remedy. Remedies address the card's owner."""

from typing import Literal, NamedTuple

from gateway.protocol.errors import Reason
from gateway.validator import checks, shapes

Level = Literal["error", "warning", "tip"]


class Rule(NamedTuple):
    code: str
    level: Level
    check: checks.Check | None
    """The check, or None if the code is a miss that the gateway's own fetcher or reader raises."""
    remedy: str


_INTERFACE = '{"url": "https://...", "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}'

# A place is charged once, so if two rules find a fault in the same field, only the earlier one reports it.
_TABLE: dict[Level, list[tuple[str, checks.Check | None, str]]] = {
    "error": [
        (Reason.INVALID_ADDRESS, None, "Give a domain such as example.com, or the URL of a card."),
        (Reason.BLOCKED, checks.probed("blocked"), "Serve the card and the agent at public HTTPS addresses."),
        (Reason.DNS_FAILED, None, "Check the spelling of the domain, and that it has an A or AAAA record."),
        (Reason.CONNECT_FAILED, None, "Check that the server is running and that no firewall closes its port."),
        (Reason.TLS_FAILED, None, "Serve HTTPS with a current certificate for this name, and its whole chain."),
        (Reason.CARD_TIMEOUT, None, "Serve the card as a static file, or keep its server awake."),
        (Reason.CARD_NOT_FOUND, None, "Publish the card at /.well-known/agent-card.json, or give its full URL."),
        (Reason.CARD_DENIED, None, "Let anyone read the card: exempt its path from logins and bot protection."),
        (Reason.CARD_UNAVAILABLE, None, "Make that URL answer 200 with the card; the server's log may say why not."),
        (Reason.CARD_TOO_LARGE, None, "Make the card smaller: link to long texts and images instead of holding them."),
        (Reason.CARD_INVALID, None, 'A card is one JSON object with a "name", a list of "skills" and an endpoint.'),
        (Reason.SIGNATURE_INVALID, None, "Sign the card again after each change, with a key that the gateway has."),
        ("card_redirect_chain", checks.several_redirects, "Serve the card at the first URL: most clients give up."),
        ("name_missing", checks.no_text("name"), 'Add the name that people know the agent by: "name": "Billing".'),
        ("version_missing", checks.no_text("version"), 'Add the version of the agent itself: "version": "1.0.0".'),
        (
            "endpoint_missing",
            checks.no_endpoint,
            f'Add "supportedInterfaces": [{_INTERFACE}] or, for A2A 0.3, "url": "https://...".',
        ),
        (
            Reason.INVALID_ENDPOINT,
            checks.nothing_usable(Reason.INVALID_ENDPOINT),
            "Write the full, public https:// URL at which the agent takes A2A requests; for gRPC, its host:port.",
        ),
        (
            Reason.UNSUPPORTED_BINDING,
            checks.nothing_usable(Reason.UNSUPPORTED_BINDING),
            'Offer an interface whose binding is "JSONRPC", "HTTP+JSON" or "GRPC": clients know no others.',
        ),
        (
            Reason.UNSUPPORTED_VERSION,
            checks.nothing_usable(Reason.UNSUPPORTED_VERSION),
            'Set protocolVersion to the version of A2A that the agent speaks ("1.0", "0.3.0"), not to its own.',
        ),
        ("endpoint_not_https", checks.plain_http, "Before you publish the card, give it the agent's https:// URL."),
        (
            Reason.ENDPOINT_NOT_A2A,
            checks.probed("not_a2a"),
            "Check that the agent is running, and that the card has its exact URL, with the path, and its binding.",
        ),
        (
            "endpoint_version_mismatch",
            checks.probed("other_version"),
            "State in the card the version that the endpoint speaks. The gateway adapts, but other clients fail.",
        ),
        ("skill_id_duplicate", checks.duplicate_skill_ids, "Give each skill an id of its own."),
        (
            "security_scheme_undefined",
            checks.undefined_schemes,
            'Declare it under that name, as in "securitySchemes": {"NAME": {...}}, or remove the requirement.',
        ),
    ],
    "warning": [
        ("description_missing", checks.blank("description"), "Say in a sentence or two what the agent does."),
        (
            "skills_missing",
            checks.blank("skills"),
            'Say what the agent can do, in a list "skills" of objects with "id", "name", "description" and "tags".',
        ),
        (
            "skill_description_missing",
            checks.blank_in_skills("description"),
            "Say what each skill does: other agents choose by it.",
        ),
        (
            "protocol_version_missing",
            checks.no_protocol_version,
            'State the version of A2A: "protocolVersion": "1.0" in each of supportedInterfaces, or "0.3.0" beside url.',
        ),
        (
            "protocol_version_unclear",
            checks.unclear_protocol_version,
            f'If the agent speaks A2A 1.0, write "supportedInterfaces": [{_INTERFACE}]; if 0.3, write "0.3.0".',
        ),
        (
            "interface_unusable",
            checks.unusable_interfaces,
            "Fix or remove this interface: a client that picks it fails.",
        ),
        ("endpoint_relative", checks.relative_urls, "Write the full URL: the SDKs do not complete it."),
        (
            "grpc_address_is_url",
            checks.urls_for_grpc,
            "Write host:port, with no scheme and no path: the SDKs give the address to gRPC as it is.",
        ),
        (
            "endpoint_unconfirmed",
            checks.probed("open"),
            'Answer a request for an unknown task with "task not found" (-32001); the agent\'s log may say why not.',
        ),
        ("binding_misspelled", checks.misspelled_bindings, "Use that spelling: the SDKs compare it letter by letter."),
        (
            "security_scheme_invalid",
            checks.unreadable_schemes,
            'Use a type of A2A: "apiKey" with "in" and "name", "http" with "scheme" (such as "bearer"), '
            '"oauth2" with "flows", "openIdConnect" with "openIdConnectUrl", or "mutualTLS".',
        ),
        (
            "field_type_wrong",
            lambda subject: shapes.wrong_types(subject.card),
            "Give it that type, or move it to a key of your own: the SDKs refuse a whole card for one wrong type.",
        ),
        ("field_missing", checks.required_fields, "Add it: A2A requires it, and strict clients refuse the card."),
        (
            "field_snake_case",
            lambda subject: shapes.snake_case_fields(subject.card),
            "Write field names in camelCase (with Pydantic, dump with by_alias=True): some clients read no other.",
        ),
        ("legacy_path", checks.legacy_path, "Serve it at both: clients since A2A 0.3 ask only for agent-card.json."),
        ("content_type_wrong", checks.not_served_as_json, "Send the header Content-Type: application/json."),
        ("card_slow", checks.slow, "Serve it as a static file or from a cache: clients wait for it before each start."),
        ("card_redirected", checks.one_redirect, "Serve the card at the first URL: some SDKs follow no redirect."),
    ],
    "tip": [
        (
            "skill_examples_missing",
            checks.blank_in_skills("examples"),
            'Show requests that the skill can handle: "examples": ["Refund order 1042"].',
        ),
        ("skill_tags_missing", checks.blank_in_skills("tags"), 'Add keywords to find it by: "tags": ["billing"].'),
        (
            "provider_missing",
            checks.blank("provider"),
            'Say who runs the agent: "provider": {"organization": "...", "url": "https://..."}.',
        ),
        ("documentation_url_missing", checks.blank("documentationUrl"), "Link to a page on how to use the agent."),
        ("icon_url_missing", checks.blank("iconUrl"), "Link to an image that catalogues can show beside the name."),
        ("cors_missing", checks.no_cors, "Send the header Access-Control-Allow-Origin: * with the card."),
    ],
}

RULES = {
    str(code): Rule(str(code), level, check, remedy) for level, rows in _TABLE.items() for code, check, remedy in rows
}
