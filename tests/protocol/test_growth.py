"""Below the limits, ten times the input takes about ten times the memory."""

import json
import tracemalloc

import pytest

from gateway.config.settings import Limits
from gateway.protocol.cards.reading import parse_card
from gateway.protocol.cards.writing import CardForm, rewrite_card
from gateway.protocol.dialects import JSONRPC_03
from gateway.protocol.jsontext import dumps
from gateway.protocol.requests import decode_request
from gateway.protocol.sse import EventParser

LIMITS = Limits()


def translation(**fields):
    body = json.dumps({"message": {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": "x"}], **fields}}).encode()

    def run():
        call, wire, sent = decode_request("POST", "/message:send", "", "", body, LIMITS)
        params = call.dialect.read_params(call.operation, wire, sent, {})
        return JSONRPC_03.encode_request(call.operation, params).body

    return run


def parsing(stream):
    def run():
        parser = EventParser(LIMITS.max_body_bytes)
        return [event for start in range(0, len(stream), 100) for event in parser.feed(stream[start : start + 100])]

    return run


def rewriting(**fields):
    body = json.dumps({"name": "A", "skills": [], **fields}).encode()
    return lambda: dumps(rewrite_card(parse_card(body, "card", LIMITS), CardForm("http://gateway")))


SHAPES = {
    "text": lambda n: translation(parts=[{"text": "é" * 10 * n}]),
    "half an emoji": lambda n: translation(parts=[{"text": "\ud83d"}] * n),
    "files": lambda n: translation(parts=[{"raw": "aGk", "filename": "a"}] * n),
    "long numbers": lambda n: translation(metadata={"numbers": [10**30] * n}),
    "unknown fields": lambda n: translation(**{f"field{number}": 1 for number in range(n)}),
    "one long event": lambda n: parsing(b"data: " + b"x" * 100 * n + b"\n\n"),
    "data lines": lambda n: parsing(b"data: 1234567890\r\n" * n + b"\r\n"),
    "skills": lambda n: rewriting(skills=[{"id": "s", "security": [{"k": []}]}] * n, defaultInputModes=["a"]),
    "addresses": lambda n: rewriting(url="https://a.example", endpoints=[{"a": "/a", "b": "gold"}] * n),
    "schemes": lambda n: rewriting(
        securitySchemes={f"k{number}": {"type": "mutualTLS"} for number in range(n)},
        security=[{f"k{number}": []} for number in range(n)],
    ),
}


def peak_bytes(run):
    tracemalloc.start()
    try:
        assert run()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("shape", SHAPES)
def test_memory_grows_no_faster_than_the_input(shape):
    # Buffers double as they grow, so the ratio can be up to twice that of the inputs.
    assert peak_bytes(SHAPES[shape](5000)) < 20 * peak_bytes(SHAPES[shape](500))
