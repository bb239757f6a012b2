"""The served card keeps every unknown field that holds no address of the agent's endpoint."""

import time

import pytest

from gateway.protocol.cards.endpoint_filter import EndpointFilter
from gateway.protocol.urls import Url
from tests.protocol.test_served_card import FLOW, served

RPC = "https://a.example/rpc"
CARD = {
    "url": RPC,
    "additionalInterfaces": [{"url": url} for url in ("grpc.a.example:50051", "/rest", "http://[::1]:81")],
}


def filtered(fields):
    return EndpointFilter(CARD, [Url.parse("http://billing.svc:8080/a2a")]).apply(fields, is_card=True)


@pytest.mark.parametrize(
    "value",
    [
        RPC,
        "HTTP://user:secret@A.Example:443/rpc/?key=1",
        "wss://a.example/rpc",
        "a.example/rpc",
        "a.example:443",
        f"Post to {RPC}.",
        f"[here]({RPC})",
        RPC + "/v1/message:send",
        "dns:///grpc.a.example:50051",
        "/rest",
        "http://localhost:81/",
        "billing.svc:8080",
        "http://billing.svc:8080",
        "http://billing.svc:8080/a2a",
        [{"deep": [RPC]}],
        {RPC: "primary"},
    ],
)
def test_address_of_an_interface_is_dropped_under_any_key(value):
    assert filtered({"x-note": value}) == {}


@pytest.mark.parametrize(
    "value",
    [
        "a.example",
        "https://a.example",
        "https://a.example/rpc-guide",
        "https://a.example/rpc/pricing",
        "https://a.example:8443/rpc",
        "https://data.example/rpc",
        "grpc.a.example:50052",
        "/other",
        {"uri": "https://specs.example/v1"},
    ],
)
def test_other_address_stays_under_a_key_that_means_no_endpoint(value):
    assert filtered({"x-note": value}) == {"x-note": value}


@pytest.mark.parametrize("key", ["endpoint", "x-endpoint-tier", "interfaces", "serviceUrl", "x-base-url", "URL"])
def test_key_that_means_an_endpoint_loses_addresses_and_nothing_else(key):
    addresses = [
        "https://b.example",
        "//b.example",
        "/",
        "../a",
        "POST /a",
        "b:81",
        "[::2]:81",
        "b.example/a",
        "a.example",
    ]
    for value in (*addresses, [{"url": "/a"}], {"/a": {"price": 1}}):
        assert filtered({key: value}) == {}, value
    for value in ("gold", "text/plain", "12:30", "1.2", "a / b", "", 3, None, False, [], {}, {"tier": ["gold"]}):
        assert filtered({key: value}) == {key: value}


def test_only_the_innermost_field_is_dropped():
    fields = {"endpoints": {"a2a": "/a", "limit": 5, "docs": "/docs"}, "x": [RPC, "gold", {"a": RPC}]}
    assert filtered(fields) == {"endpoints": {"limit": 5, "docs": "/docs"}, "x": ["gold"]}


def test_documentation_icon_provider_and_oauth_urls_stay():
    links = {"x-docs": {"url": RPC}, "logoUrl": RPC, "audience": RPC, "revocation_endpoint": "https://a.example/revoke"}
    assert filtered(links) == links
    assert filtered({"x-docs": {"agent": RPC}}) == {}
    root = "https://a.example"
    standard = {"documentationUrl": root, "iconUrl": root, "provider": {"organization": "Acme", "url": root}}
    assert standard.items() <= served(**standard).items()


def card_with(extra):
    flows = {"clientCredentials": FLOW | extra} | extra
    return {
        "capabilities": {"extensions": [{"uri": "urn:x", "params": {"a": 1} | extra} | extra]} | extra,
        "skills": [{"id": "s"} | extra],
        "provider": {"organization": "Acme"} | extra,
        "securitySchemes": {"k": {"type": "oauth2", "flows": flows} | extra},
    } | extra


@pytest.mark.parametrize("version", [None, "0.3"])
def test_every_object_of_a_card_keeps_its_unknown_fields_without_the_addresses(version):
    kept = {"x-endpoint-tier": "gold"}
    card = served(version=version, **card_with(kept | {"x-direct": "https://a.example/", "endpoint": "/a2a"}))
    assert card == served(version=version, **card_with(kept))
    extension, scheme = card["capabilities"]["extensions"][0], card["securitySchemes"]["k"]
    holders = [card, card["capabilities"], extension, extension["params"], card["skills"][0], card["provider"]]
    for shape in (scheme, scheme.get("oauth2SecurityScheme", scheme)):
        holders += [shape, shape["flows"], shape["flows"]["clientCredentials"]]
    assert all(kept.items() <= holder.items() for holder in holders)


@pytest.mark.parametrize("unit", ["a", "a.", "A", "/", "//a", "/v1", "[", "[:", "a:", "1", " ", ".", "a@", "a:1 "])
def test_long_text_takes_linear_time(unit):
    text = "x" + unit * 100_000 + "x:"
    started = time.process_time()
    filtered({"endpoint": text, "note": "//" + text, text: 1})
    assert time.process_time() - started < 5  # reading it once for each character would take minutes


def test_address_of_a_third_party_stays_in_an_extension_and_in_a_table_of_urls():
    extension = {"uri": "urn:pay", "required": True, "params": {"endpoint": "https://facilitator.example/pay"}}
    urls = {"billingUrl": "https://pay.example/x"}
    fields = {"capabilities": {"extensions": [extension]}, "x-urls": urls | {"a2a": "https://direct.example/"}}
    card = served(**fields)
    assert (card["capabilities"]["extensions"], card["x-urls"]) == ([extension], urls)
