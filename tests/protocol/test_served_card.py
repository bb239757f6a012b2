"""The card that callers get: its addresses, its security block, and what SDKs require of it."""

import copy
import os
from unittest import mock

import pytest
from a2a.compat.v0_3.types import AgentCard as AgentCard03
from a2a.types import AgentCard
from google.protobuf.json_format import MessageToDict, ParseDict

from gateway.protocol.cards.security import CLIENT_CERTIFICATE
from gateway.protocol.cards.writing import CardForm, rewrite_card

# Without this, importing the SDK's client warns of its own tracing.
with mock.patch.dict(os.environ, OTEL_INSTRUMENTATION_A2A_SDK_ENABLED="false"):
    from a2a.client.card_resolver import parse_agent_card

BASE = "https://gateway.example/agents/a.example"


def served(supplied=(), version=None, **fields):
    """Every form is also given to the SDK's readers. That of 1.0 alone is read strictly, as SDK 1.0.0 does."""
    card = {"name": "n", "url": "https://a.example", **fields}
    parse_agent_card(copy.deepcopy(rewrite_card(card, CardForm(BASE), supplied)))
    AgentCard03.model_validate(rewrite_card(card, CardForm(BASE), supplied))
    AgentCard03.model_validate(rewrite_card(card, CardForm(BASE, "0.3"), supplied))
    ParseDict(rewrite_card(card, CardForm(BASE, "1.0"), supplied), AgentCard())
    return rewrite_card(card, CardForm(BASE, version), supplied)


async def test_card_leads_callers_of_both_generations_back_to_the_gateway(gateway, agent):
    agent.card = {"name": "n", "skills": [], "url": agent.url, "signatures": [{"protected": "e30", "signature": "x"}]}
    agent.card |= {"additional_interfaces": [{"url": agent.url}], "endpoints": [agent.url], "x-price": 3}
    base, card = gateway.url + gateway.base(agent), (await gateway.card(agent)).json
    assert card == {
        "name": "n",
        "description": "",
        "version": "",
        "supportedInterfaces": [
            {"url": base, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"},
            {"url": base, "protocolBinding": "HTTP+JSON", "protocolVersion": "1.0"},
            {"url": base, "protocolBinding": "JSONRPC", "protocolVersion": "0.3"},
            {"url": f"{base}/sdk", "protocolBinding": "HTTP+JSON", "protocolVersion": "0.3"},
        ],
        "url": base,
        "preferredTransport": "JSONRPC",
        "protocolVersion": "0.3.0",
        "additionalInterfaces": [
            {"url": base, "transport": "JSONRPC"},
            {"url": f"{base}/sdk", "transport": "HTTP+JSON"},
        ],
        "capabilities": {},
        "defaultInputModes": [],
        "defaultOutputModes": [],
        "skills": [],
        "x-price": 3,
    }
    assert MessageToDict(parse_agent_card(copy.deepcopy(card)))["supportedInterfaces"] == card["supportedInterfaces"]


def test_skills_get_empty_values_and_the_default_modes():
    whole = {"id": "i", "name": "n", "description": "d", "tags": ["t"], "examples": ["e"], "x-cost": 1}
    whole |= {"inputModes": ["a/in"], "outputModes": ["a/out"]}
    skills = [whole, {"id": 7, "tags": "one", "examples": [{}]}, "search", None]
    filled = {"description": "", "inputModes": ["text/plain"], "outputModes": ["image/png"]}
    assert served(skills=skills, default_input_modes="text/plain", defaultOutputModes=["image/png", 5])["skills"] == [
        whole,
        {"id": "7", "name": "7", "tags": ["one"], **filled},
        {"id": "search", "name": "search", "tags": [], **filled},
    ]


EXTENSION = {"uri": "urn:x", "description": "d", "required": True, "params": {"url": None}}


@pytest.mark.parametrize(
    ("declared", "written"),
    [
        ({"streaming": False, "push_notifications": " True"}, {"streaming": False, "pushNotifications": True}),
        ({"streaming": {"sse": True}, "voice": True}, {"voice": True}),
        (["streaming", "chess"], {"streaming": True}),
        ("all", {}),
        ({"extensions": [EXTENSION, {}, {"uri": "u", "params": 1}]}, {"extensions": [EXTENSION, {"uri": "u"}]}),
        ({"extensions": ["urn:x"]}, {"extensions": [{"uri": "urn:x"}]}),
    ],
)
def test_capabilities_are_read_leniently(declared, written):
    assert served(capabilities=declared)["capabilities"] == written


@pytest.mark.parametrize(
    "fields",
    [
        {"supportsAuthenticatedExtendedCard": True},
        {"supportsExtendedAgentCard": True},
        {"capabilities": {"extendedAgentCard": True}},
    ],
)
def test_extended_card_is_announced_to_both_generations(fields):
    card = served(**fields)
    assert (card["supportsAuthenticatedExtendedCard"], card["capabilities"]) == (True, {"extendedAgentCard": True})


def test_field_of_03_alone_is_left_out_for_10():
    assert served(capabilities={"stateTransitionHistory": True})["capabilities"] == {"stateTransitionHistory": True}
    assert served(version="1.0", capabilities={"stateTransitionHistory": True})["capabilities"] == {}


def test_provider_has_both_its_fields_or_is_left_out():
    for provider in ("Acme", {"name": "Acme"}, {"organization": "Acme", "url": None}):
        assert served(provider=provider)["provider"] == {"organization": "Acme", "url": ""}
    assert served(provider=[], iconUrl=None, documentation_url="d").keys() - served().keys() == {"documentationUrl"}


FLOW = {"tokenUrl": "https://a.example/token", "refreshUrl": "https://a.example/again", "scopes": {"read": "Read"}}
OAUTH = {"flows": {"clientCredentials": FLOW}, "oauth2MetadataUrl": "https://a.example/meta"}
HTTP = {"scheme": "bearer", "bearerFormat": "JWT", "description": "d"}
OPENID = {"openIdConnectUrl": "https://a.example/oidc"}
KEY = {"type": "apiKey", "in": "header", "name": "X-Key"}


@pytest.mark.parametrize(
    ("old", "wrapper", "inner"),
    [
        (KEY | {"in": "query"}, "apiKeySecurityScheme", {"location": "query", "name": "X-Key"}),
        ({"type": "http", **HTTP}, "httpAuthSecurityScheme", HTTP),
        ({"type": "oauth2", **OAUTH}, "oauth2SecurityScheme", OAUTH),
        ({"type": "openIdConnect", **OPENID}, "openIdConnectSecurityScheme", OPENID),
        ({"type": "mutualTLS"}, "mtlsSecurityScheme", {}),
    ],
)
def test_scheme_in_any_shape_is_served_in_those_of_both_generations(old, wrapper, inner):
    new = {wrapper: inner}
    of_the_js_sdk = {"scheme": {"$case": wrapper, "value": inner}}
    misspelt = old | {"type": old["type"].upper().replace("KEY", "_KEY")}
    for shape in (old, new, old | new, of_the_js_sdk, misspelt, {"type": old["type"], **new}):
        for version, written in ((None, old | new), ("0.3", old), ("1.0", new)):
            assert served(version=version, securitySchemes={"k": shape})["securitySchemes"] == {"k": written}


def test_each_generation_gets_the_flows_that_it_has_room_for():
    code = {"authorizationUrl": "a", "tokenUrl": "t", "scopes": {"read": ""}}
    device = {"deviceAuthorizationUrl": "d", "tokenUrl": "t", "scopes": {}}
    flows = {"password": FLOW, "deviceCode": device}
    flows["authorizationCode"] = code | {"scopes": ["read"], "pkceRequired": True}
    scheme = served(securitySchemes={"k": {"type": "oauth2", "flows": flows}})["securitySchemes"]["k"]
    assert scheme["flows"] == {"authorizationCode": code, "password": FLOW}
    assert scheme["oauth2SecurityScheme"]["flows"] == {"authorizationCode": code | {"pkceRequired": True}}
    tagged = {"oauth2SecurityScheme": {"flows": {"flow": {"$case": "deviceCode", "value": device}}}}
    scheme = served(securitySchemes={"k": tagged})["securitySchemes"]["k"]
    assert (scheme["flows"], scheme["oauth2SecurityScheme"]["flows"]) == ({}, {"deviceCode": device})


def test_requirements_in_either_shape_are_served_in_both_for_the_card_and_its_skills():
    both = {
        "security": [{"a": ["read"], "b": []}, {}],
        "securityRequirements": [{"schemes": {"a": {"list": ["read"]}, "b": {"list": []}}}, {"schemes": {}}],
    }
    for key, stated in both.items():
        card = served(securitySchemes={"a": KEY, "b": KEY}, skills=[{"id": "s", key: stated}], **{key: stated})
        assert both.items() <= card.items() and both.items() <= card["skills"][0].items()


@pytest.mark.parametrize(
    "unreadable", [None, "bearer", [], {}, {"type": "x402"}, {"type": "http"}, KEY | {"in": "body"}, KEY | {"name": ""}]
)
def test_unreadable_scheme_is_left_out_with_the_requirements_that_name_it(unreadable):
    card = served(
        securitySchemes={"bad": unreadable, "key": KEY}, security=[{"bad": [], "key": []}, "key", {"key": []}]
    )
    assert (list(card["securitySchemes"]), card["security"]) == (["key"], [{"key": []}])


@pytest.mark.parametrize("block", ["none", ["bearer"], 7, {"schemes": ["bearer"]}])
def test_unreadable_security_block_blocks_nothing(block):
    assert served(securitySchemes=block, security=block, securityRequirements=block) == served()


@pytest.mark.parametrize(
    ("supplied", "left"),
    [
        ({"x-other"}, [["key", "tls"], ["token", "query"]]),
        ({"x-key"}, [["tls"], ["token", "query"]]),
        ({"authorization", "x-key"}, [["tls"], ["query"]]),
        ({"x-key", CLIENT_CERTIFICATE}, []),
    ],
)
def test_requirements_that_configured_credentials_meet_are_left_out(supplied, left):
    schemes = {
        "key": KEY,
        "tls": {"type": "mutualTLS"},
        "token": {"type": "http", **HTTP},
        "query": KEY | {"in": "query"},
    }
    card = served(supplied, securitySchemes=schemes, security=[{"key": [], "tls": []}, {"token": [], "query": []}])
    assert [list(requirement) for requirement in card.get("security", [])] == left
    assert [list(requirement["schemes"]) for requirement in card.get("securityRequirements", [])] == left


@pytest.mark.parametrize(("modes", "allowed", "refused"), [(["x" * 4000], 1000, 1100), ([], 2000, 51_000)])
async def test_card_that_filling_in_would_blow_up_is_too_large(make_gateway, agent, modes, allowed, refused):
    agent.card |= {"defaultInputModes": modes, "skills": [{}] * allowed}
    assert len((await (await make_gateway()).card(agent)).json["skills"]) == allowed
    agent.card["skills"] = [{}] * refused
    reply = await (await make_gateway()).card(agent)
    assert (reply.status, reply.reason) == (502, "card_too_large")


@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        ("oauth2", OAUTH),
        ("oauth2", OAUTH | {"scheme": "bearer"}),
        ("http", HTTP),
        ("openIdConnect", OPENID),
        ("apiKey", {"in": "query", "name": "key"}),
        ("apiKey", {"location": "header", "name": "X-Key"}),
    ],
)
def test_scheme_with_no_type_is_served_as_its_fields_tell(kind, fields):
    typed = served(securitySchemes={"k": {"type": kind, **fields}}, security=[{"k": []}])
    assert typed["securitySchemes"]["k"]["type"] == kind
    assert served(securitySchemes={"k": fields}, security=[{"k": []}]) == typed


@pytest.mark.parametrize(
    "fields", [{"name": "X-Key"}, {"in": "header"}, {"flows": {}}, {"scheme": 1}, {"type": "x402", "scheme": "exact"}]
)
def test_no_type_is_guessed_from_too_little_or_against_a_stated_one(fields):
    assert served(securitySchemes={"k": fields}) == served()


def test_unknown_fields_of_a_scheme_stand_in_both_its_shapes_but_a_second_wrapper_in_neither():
    inner = {"scheme": "basic", "location": "office"}
    scheme = {"httpAuthSecurityScheme": inner, "mtlsSecurityScheme": {}, "x-realm": "staff"}
    fields = inner | {"x-realm": "staff"}
    written = {"type": "http", **fields, "httpAuthSecurityScheme": fields}
    assert served(securitySchemes={"k": scheme})["securitySchemes"] == {"k": written}


def test_field_of_another_flow_is_kept_from_strict_readers():
    schemes = {"k": {"type": "oauth2", "flows": {"clientCredentials": FLOW | {"pkceRequired": True}}}}
    scheme = served(version="1.0", securitySchemes=schemes)["securitySchemes"]["k"]
    assert scheme == {"oauth2SecurityScheme": {"flows": {"clientCredentials": FLOW}}}
