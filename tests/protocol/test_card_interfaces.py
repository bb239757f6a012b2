"""Telling a card from other documents, and choosing where to call its agent."""

import json
from codecs import BOM_UTF8

import pytest

from gateway.config.settings import Limits
from gateway.protocol.cards.interfaces import usable_interfaces
from gateway.protocol.cards.reading import parse_card
from gateway.protocol.dialects import HTTP_DIALECTS
from gateway.protocol.errors import GatewayError
from gateway.protocol.urls import Url
from tests.support import CARD_PATH

A, B, C = (f"https://a.example/{path}" for path in "abc")
HOME = "https://a.example" + CARD_PATH


def interfaces(fields, at=HOME, prefix=b"", **settings):
    card = parse_card(prefix + json.dumps({"name": "n", "skills": [], **fields}).encode(), "here", Limits())
    return usable_interfaces(card, "here", at and Url.parse(at), **settings)


def chosen(*args, **settings):
    """A question mark stands after a version that the probe has to settle."""
    return [f"{found.written} {found.dialect}{'?' * (not found.certain)}" for found in interfaces(*args, **settings)]


def miss(*args, **settings):
    with pytest.raises(GatewayError) as raised:
        interfaces(*args, **settings)
    return raised.value


def entry(url=A, binding="JSONRPC", version="1.0", **fields):
    return {"url": url, "protocolBinding": binding, "protocolVersion": version, **fields}


def offering(*entries, **fields):
    return {"supportedInterfaces": list(entries), **fields}


@pytest.mark.parametrize(
    "mark", [{"skills": []}, {"defaultInputModes": []}, {"protocol_version": "0.3"}, {"supportedInterfaces": []}]
)
def test_name_and_one_mark_make_a_card(mark):
    card = {"name": "n", **mark}
    assert parse_card(BOM_UTF8 + json.dumps(card).encode() + b"\r\n", "here", Limits()) == card


@pytest.mark.parametrize(
    ("body", "said"),
    [
        (b" \n", "is empty"),
        (BOM_UTF8, "is empty"),
        (b"\n<!doctype html>", "HTML"),
        (BOM_UTF8 + b"<html>", "HTML"),
        (b'{"name": "n",\n}', "is not JSON"),
        (b"[]", "no object"),
        (b"{}", "empty object"),
        (b'{"error": "no agent here"}', '"error"'),
        (b'{"name": "n", "url": "https://a.example", "skills": "many"}', "not an A2A card"),
        (b'{"name": " ", "skills": []}', 'no "name"'),
        (b'{"name": true, "skills": []}', 'no "name"'),
    ],
)
def test_other_document_is_card_invalid(body, said):
    with pytest.raises(GatewayError, match=f"^card_invalid: here .*{said}"):
        parse_card(body, "here", Limits())


def test_card_beyond_the_limits_of_json_is_too_large():
    with pytest.raises(GatewayError, match=r"^card_too_large: .*max_json_depth"):
        parse_card(b"[" * 201 + b"]" * 201, "here", Limits())


def test_interfaces_come_in_the_order_of_the_card_and_once_each():
    additional = [{"url": B, "transport": "JSONRPC"}, {"url": C, "transport": "HTTP+JSON"}]
    card = {"additionalInterfaces": additional, "url": B, **offering(entry(A, "HTTP+JSON"), entry(A, version="0.3"))}
    assert chosen(card) == [f"{A} rest-1.0", f"{A} jsonrpc-0.3", f"{B} jsonrpc-0.3", f"{C} rest-0.3"]


def test_unusable_interfaces_are_passed_over():
    unusable = [None, A, {}, entry(binding="MQTT"), entry(version="2.0"), entry("http://localhost"), entry(tenant="..")]
    assert chosen(offering(*unusable, entry(B))) == [f"{B} jsonrpc-1.0"]


def test_snake_case_counts():
    card = {"supported_interfaces": [{"url": A, "protocol_binding": "HTTP+JSON", "protocol_version": "1.0"}]}
    card |= {"url": B, "preferred_transport": "HTTP+JSON", "additional_interfaces": [{"url": C}]}
    assert chosen(card) == [f"{A} rest-1.0", f"{B} rest-0.3", f"{C} jsonrpc-0.3"]


@pytest.mark.parametrize(
    ("binding", "spellings"),
    [
        ("jsonrpc", ["jsonrpc", "JSON-RPC", " json_rpc ", "JSON-RPC 2.0", "JSON-RPC 2.0 over HTTPS", "", None]),
        ("rest", ["http+json", "HTTP_JSON", "REST", "HTTP+JSON/REST"]),
    ],
)
def test_binding_ignores_case_and_obvious_spellings(binding, spellings):
    for spelling in spellings:
        assert chosen(offering(entry(binding=spelling))) == [f"{A} {binding}-1.0"]
        assert chosen(offering(entry(binding=None, transport=spelling))) == [f"{A} {binding}-1.0"]
        assert chosen({"url": A, "preferredTransport": spelling}) == [f"{A} {binding}-0.3"]


@pytest.mark.parametrize(
    ("card", "version"),
    [
        ({"url": A}, "0.3"),
        ({"url": A, "version": "1.0.0"}, "0.3"),
        ({"url": A, "protocolVersion": "0.2.5"}, "0.3"),
        ({"url": A, "protocolVersion": 0.3}, "0.3"),
        ({"url": A, "protocolVersion": "1.0.0"}, "1.0?"),
        ({"url": A, "protocolVersion": 1.0}, "1.0?"),
        ({"url": A, "protocolVersion": "latest"}, "0.3?"),
        ({"additionalInterfaces": [entry()]}, "1.0"),
        (offering(entry(version="1.7"), protocolVersion="0.3.0"), "1.0"),
        (offering(entry(version=0.2)), "0.3"),
        (offering(entry(version=None)), "1.0?"),
        (offering(entry(version=""), protocolVersion="0.3.0"), "0.3?"),
    ],
)
@pytest.mark.parametrize("prefix", [b"", BOM_UTF8], ids=["plain", "bom"])
def test_version_is_read_or_guessed(card, version, prefix):
    assert chosen(card, prefix=prefix) == [f"{A} jsonrpc-{version}"]


@pytest.mark.parametrize(
    ("written", "at", "called"),
    [
        ("https://b.example", HOME, "https://b.example/"),
        (" https://b.example/a2a/?v=1 ", HOME, "https://b.example/a2a/?v=1"),
        ("/rpc", "http://a.example:81/under" + CARD_PATH, "http://a.example:81/rpc"),
        ("//b.example/rpc", HOME, "https://b.example/rpc"),
        ("http://localhost:9/", "http://127.0.0.1:8" + CARD_PATH, "http://localhost:9/"),
        ("http://localhost:9/", None, "http://localhost:9/"),
        ("https://a.example/a2a", "https://a.example/a2a", "https://a.example/a2a"),
        ("https://yourself.example/$metadata", HOME, "https://yourself.example/$metadata"),
        ("https://me:pa$SWORD@a.example/", HOME, "https://a.example/"),
        ("http://todo:8000/", "http://todo:8000" + CARD_PATH, "http://todo:8000/"),
        ("/a2a", "https://your-agent.example" + CARD_PATH, "https://your-agent.example/a2a"),
    ],
)
def test_url_is_used_as_written(written, at, called):
    (found,) = interfaces({"url": written}, at)
    assert found.url.origin + found.url.target == called


@pytest.mark.parametrize(
    ("written", "problem"),
    [
        ("https://{host}/a2a?v=1", "placeholder"),
        ("https://<your host>/a2a?v=1", "placeholder"),
        ("https://YOUR_DOMAIN/a2a?v=1", "placeholder"),
        ("https://your-app.example/a2a?v=1", "placeholder"),
        ("http://localhost:${PORT}/a2a?v=1", "placeholder"),
        ("${BASE_URL}/a2a?v=1", "placeholder"),
        ("{{scheme}}://{{host}}/a2a?v=1", "placeholder"),
        ("http://:8000/a2a?v=1", "no usable URL"),
        ("https://0.0.0.0:8000/a2a?v=1", "listen on"),
        ("https://[::]/a2a?v=1", "listen on"),
        ("https://localhost:8000/a2a?v=1", "loopback"),
        ("https://127.1/a2a?v=1", "loopback"),
        ("http://a.example/a2a?v=1", "plain http"),
    ],
)
def test_wrong_origin_is_invalid_and_the_setting_in_the_hint_mends_it(written, problem):
    error = miss({"url": written})
    assert (error.reason, problem in error.detail, "use_card_origin" in error.hint) == ("invalid_endpoint", True, True)
    (found,) = interfaces({"url": written}, "https://me:pw@a.example:444/x" + CARD_PATH, use_card_origin=True)
    assert found.url == ("https", "a.example", 444, "/a2a", "v=1", "me:pw")


@pytest.mark.parametrize(
    ("written", "at", "problem"),
    [
        (HOME, HOME, "card itself"),
        ("https://a.example/.well-known/agent.json/", HOME, "card itself"),
        ("/card.json", "https://a.example/card.json?v=2", "card itself"),
        ("https://a.example/agents/{id}", HOME, "placeholder"),
        ("a2a/rpc", HOME, "no usable URL"),
        ("/a2a", None, "no usable URL"),
        ("wss://me:secret@a.example?key=secret", HOME, "no usable URL"),
        ([A], HOME, "not a string"),
    ],
)
@pytest.mark.parametrize("use_card_origin", [False, True])
def test_what_no_origin_can_mend_is_invalid(written, at, problem, use_card_origin):
    error = miss({"url": written}, at, use_card_origin=use_card_origin)
    assert (error.reason, problem in error.detail, "secret" in error.message) == ("invalid_endpoint", True, False)


@pytest.mark.parametrize(
    ("card", "reason", "said"),
    [
        ({}, "no_endpoint", "no address"),
        (offering({}, entry(" "), url=""), "no_endpoint", "no address"),
        (offering(entry("a.example:1883", "MQTT")), "unsupported_binding", '"MQTT"'),
        (offering({"url": A, "type": "mcp"}), "unsupported_binding", "mcp"),
        ({"url": A, "protocolVersion": "0.1.0"}, "unsupported_version", "0.1"),
        (offering(entry(binding="MQTT"), entry(version="2.0")), "unsupported_version", "supportedInterfaces[1]"),
        (offering(entry(version="2.0"), url="http://localhost"), "invalid_endpoint", "http://localhost"),
    ],
)
def test_miss_reports_the_entry_that_came_closest(card, reason, said):
    error = miss(card)
    assert (error.reason, said in error.detail) == (reason, True)


@pytest.mark.parametrize("key", ["endpoint", "endpoints", "interfaces", "a2aEndpoint", "base_url", "agentUrl", "URL"])
def test_address_in_a_made_up_key_is_quoted_and_not_used(key):
    error = miss({key: A, "url": "", "supportedInterfaces": [], "documentationUrl": B})
    assert (error.reason, f'It has "{key}", which' in error.detail) == ("no_endpoint", True)


def test_configured_endpoint_beats_the_card_which_still_tells_its_dialect_and_tenant():
    card = offering(entry(binding="GRPC"), entry(A, version="0.3"), entry("http://0.0.0.0/b/", "REST", tenant="acme"))
    endpoint = Url.parse("https://inside.example/b")
    assert chosen(card, endpoint=endpoint) == ["https://inside.example/b rest-1.0"]
    assert interfaces(card, endpoint=endpoint)[0].tenant == "acme"
    assert chosen(card, endpoint=endpoint.under("/other")) == ["https://inside.example/b/other jsonrpc-0.3"]
    assert chosen({}, endpoint=endpoint) == ["https://inside.example/b jsonrpc-1.0?"]
    assert chosen({}, endpoint=endpoint, dialect=HTTP_DIALECTS["rest-0.3"]) == ["https://inside.example/b rest-0.3"]


def test_configured_dialect_beats_the_card_at_the_address_that_fits_it_best():
    card = offering(entry(A), entry(B, "REST"), entry(C, "REST", "0.3"))
    for dialect, url in {"jsonrpc-0.3": A, "rest-1.0": B, "rest-0.3": C}.items():
        assert chosen(card, dialect=HTTP_DIALECTS[dialect]) == [f"{url} {dialect}"]
    assert chosen(offering(entry(A, "GRPC", "9")), dialect=HTTP_DIALECTS["rest-1.0"]) == [f"{A} rest-1.0"]


async def test_call_takes_the_first_interface_of_the_callers_own_version(gateway, agent):
    offered = {"old": "0.3", "new": "1.0", "older": "0.2", "newer": "1.1"}
    agent.card |= offering(*(entry(f"{agent.url}/{path}", version=version) for path, version in offered.items()))
    agent.answer = {"jsonrpc": "2.0", "id": 1, "error": {"code": -32001, "message": "No such task"}}
    for method in ("GetTask", "tasks/get"):
        await gateway.rpc(agent, method, {"id": "T"})
    assert [(seen.path, seen.json["method"]) for seen in agent.calls] == [("/new", "GetTask"), ("/old", "tasks/get")]
