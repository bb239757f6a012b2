"""What holds for any input to our parsers: a value that makes sense, or one of our own errors.

Each function takes plain text or bytes, so that a fuzzer can drive it too.
"""

import json
import re
from contextlib import suppress
from itertools import product

from gateway.config.settings import Limits
from gateway.discovery.freshness import lifetime_seconds
from gateway.protocol.addresses import Address
from gateway.protocol.bindings.dialect import invalid_params
from gateway.protocol.bindings.http import InvalidEnvelope
from gateway.protocol.cards.interfaces import usable_interfaces
from gateway.protocol.cards.reading import parse_card
from gateway.protocol.cards.writing import CardForm, rewrite_card
from gateway.protocol.dialects import HTTP_DIALECTS
from gateway.protocol.errors import AgentError, GatewayError, Malformed, NotA2A
from gateway.protocol.jsontext import InvalidJson, dumps
from gateway.protocol.operations import UNKNOWN
from gateway.protocol.requests import decode_request
from gateway.protocol.schemas import CodecContext
from gateway.protocol.sse import EventParser
from gateway.protocol.urls import Url, shown

LIMITS = Limits()
_HOME = Url.parse("https://a.example/.well-known/agent-card.json")
_TARGET = re.compile(r"[!\"$-~]*")


def check_stream(stream, size):
    def parsed(chunks):
        parser = EventParser(len(stream))
        return [event for chunk in chunks for event in parser.feed(chunk)]

    events = parsed([stream])
    assert parsed(stream[start : start + size] for start in range(0, len(stream), size)) == events
    assert not any(b"\r" in event for event in events)


def check_address(text):
    try:
        address = Address.parse(text)
    except ValueError:
        return
    url = address.url("https")
    assert (url.host, url.port, url.query, url.userinfo) == (address.host, address.port or 443, "", "")
    assert Address.parse(str(address)) == address
    assert "/" not in address.segment and not {".", ".."} & set(url.path.split("/"))


def check_url(text):
    assert shown(text).isprintable()
    try:
        url = Url.parse(text)
    except ValueError:
        return
    assert _TARGET.fullmatch(url.origin + url.target)
    assert Url.parse(url.origin + url.target) == url._replace(path=url.path or "/", userinfo="")


def check_freshness(cache_control, age):
    assert 10 <= lifetime_seconds(cache_control, age) <= 3600


def check_card(body):
    try:
        card = parse_card(body, "here", LIMITS)
    except GatewayError:
        return
    for settings in ({}, {"use_card_origin": True}, {"endpoint": _HOME}, {"dialect": HTTP_DIALECTS["rest-1.0"]}):
        with suppress(GatewayError):
            found = usable_interfaces(card, "here", _HOME, **settings)
            assert found and all(item.url.scheme == "https" and item.tenant not in (".", "..") for item in found)
            assert not settings.get("use_card_origin") or {item.url.origin for item in found} == {_HOME.origin}
    for version in (None, "0.3", "1.0"):
        served = parse_card(
            dumps(rewrite_card(card, CardForm("https://gateway.example/a", version), {"x-key"})), "", LIMITS
        )
        assert {item.url.host for item in usable_interfaces(served, "", None)} == {"gateway.example"}


def check_request(verb, target, version, body):
    path, _, query = target.partition("?")
    for dialect, verbatim in product(HTTP_DIALECTS.values(), (False, True)):
        try:
            call, wire, sent = decode_request(verb, path, query, version, body, LIMITS)
        except InvalidEnvelope as invalid:
            json.loads(invalid.envelope.dialect.encode_error(invalid.error, invalid.envelope.id).body)
            return
        operation, params = call.operation, call.dialect.read_params(call.operation, wire, sent, {})
        if params.defect:
            json.loads(call.dialect.encode_error(invalid_params(params.defect, call.dialect), call.id).body)
        if operation is UNKNOWN or not (dialect.agrees_with(call.dialect) if verbatim else not params.defect):
            continue
        params.verbatim = verbatim
        with suppress(Malformed):
            outgoing = dialect.encode_request(operation, params, call.id)
            assert _TARGET.fullmatch(outgoing.path + outgoing.query)
            assert not {"", ".", ".."} & set(outgoing.path.split("/")[1:])
            assert type(json.loads(outgoing.body or b"{}")) is dict or verbatim


def check_answer(dialect, operation, status, body):
    for caller in HTTP_DIALECTS.values():
        notes = CodecContext(dialect.schema, {})
        try:
            wire = dialect.decode_answer(operation, status, body, LIMITS)
            json.loads(dumps(dialect.schema.repair(operation.result, wire, notes)))
            result = dialect.schema_of(wire).read(operation.result, wire, notes)
            json.loads(caller.encode_result(caller.schema.write(operation.result, result, notes), 1))
        except AgentError as error:
            error.verbatim = error.verbatim if caller is dialect else None
            reply = caller.encode_error(error, 1)
            assert 200 <= reply.status < 600 and json.loads(reply.body)
        except (NotA2A, Malformed, InvalidJson):
            pass
