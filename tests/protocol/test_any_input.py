"""Seeded inputs for the properties: pieces of real syntax in any order, and valid documents with parts replaced."""

import json
import random

import pytest

from gateway.protocol.dialects import HTTP_DIALECTS
from gateway.protocol.operations import OPERATIONS
from tests.protocol import properties
from tests.support import card_for
from tests.translation.pairs import TASK_NOT_FOUND, Events, enveloped
from tests.translation.samples import REQUESTS, RESULTS

URL_PIECES = [*"/:@.[]?#%\\ -_a10\n\0ß。／℀\u200d\ud83d", "a.example", "::1", "..", "0x7f", "xn--", ":80", "%2e", "{x}"]
ODD_VALUES = [None, True, 0, -1, 1.5, 2**70, "", ".", "..", "x", "\ud83d", "/", "task", [], [None], [[]], {}, {"": {}}]

FLOWS = {"authorizationCode": {"tokenUrl": "t", "scopes": {"read": ""}}}
CARD = card_for("https://a.example/a2a", "rest-0.3") | card_for("/a2a", provider={"organization": "o"})
CARD |= {
    "additionalInterfaces": [{"url": "https://b.example", "transport": "JSONRPC", "tenant": "t"}],
    "capabilities": {"streaming": True, "extensions": [{"uri": "u", "params": {}}]},
    "skills": [{"id": "s", "tags": ["t"], "security": [{"key": ["read"]}]}],
    "securityRequirements": [{"schemes": {"key": {}, "oauth": {"list": ["read"]}}}],
    "securitySchemes": {
        "key": {"type": "apiKey", "in": "header", "name": "X-Key"},
        "oauth": {"oauth2SecurityScheme": {"flows": FLOWS}},
        "js": {"scheme": {"$case": "oauth2SecurityScheme", "value": {"flows": {"flow": {"$case": "password"}}}}},
    },
}


@pytest.fixture
def rng():
    return random.Random(2027)


def jumble(rng, pieces):
    return "".join(rng.choices(pieces, k=rng.randint(0, 8)))


def containers(value):
    if isinstance(value, dict | list):
        yield value
        for member in value.values() if isinstance(value, dict) else value:
            yield from containers(member)


def damaged(rng, document):
    """As bytes, with a few members removed, replaced, or copied from elsewhere in the document."""
    holder = [json.loads(json.dumps(document))]
    for _ in range(rng.randint(1, 3)):
        target, source = rng.choices([item for item in containers(holder) if item], k=2)
        key, other = (
            rng.choice(list(item) if isinstance(item, dict) else range(len(item))) for item in (target, source)
        )
        if (roll := rng.random()) < 0.2 and target is not holder:
            del target[key]
        else:
            key = other if roll < 0.5 and isinstance(target, dict) and isinstance(source, dict) else key
            target[key] = json.loads(json.dumps(source[other] if rng.random() < 0.4 else rng.choice(ODD_VALUES)))
    return json.dumps(holder[0]).encode()


def answers(dialect):
    for operation in OPERATIONS:
        page = {"tasks": [RESULTS["get"][dialect]], "pageSize": 1}
        result = RESULTS[operation.name][dialect] if operation.name in RESULTS else page
        for item in result if isinstance(result, Events) else [result]:
            yield operation, 200, enveloped(dialect, item)
        yield operation, *TASK_NOT_FOUND[dialect]


def test_any_stream(rng):
    pieces = ["data: {}\n", "data", "event: ping", ":", " ", "\n", "\r", "\r\n", "\n\n", "é", "\ufeff", "[DONE]"]
    for _ in range(2000):
        properties.check_stream((jumble(rng, pieces) + jumble(rng, pieces)).encode(), rng.randint(1, 9))


def test_any_address(rng):
    for _ in range(4000):
        properties.check_address(rng.choice(("", "a.example", "a.example/")) + jumble(rng, URL_PIECES))


def test_any_url(rng):
    for _ in range(4000):
        properties.check_url(rng.choice(("", "http://", "https://a.example/")) + jumble(rng, URL_PIECES))


def test_any_cache_control(rng):
    pieces = ["max-age=", "s-maxage=", "no-cache", "no-store", *'=", -.²٣', "0", "60", "9" * 5000]
    for _ in range(2000):
        properties.check_freshness(jumble(rng, pieces), jumble(rng, pieces))


def test_any_card(rng):
    for _ in range(500):
        properties.check_card(damaged(rng, CARD))


@pytest.mark.parametrize("dialect", HTTP_DIALECTS)
def test_any_request(rng, dialect):
    pieces = [*"/?&=%:.T", "%2E", "%FF", "historyLength=", "tenant=", "id=", "A2A-Version=", "/tasks"]
    for requests in REQUESTS.values():
        verb, path, body = requests[dialect]
        for _ in range(100):
            target = path + jumble(rng, pieces) if path and rng.random() < 0.4 else path
            properties.check_request(verb, target, dialect[-3:], damaged(rng, body) if body else b"")


@pytest.mark.parametrize("dialect", HTTP_DIALECTS)
def test_any_answer(rng, dialect):
    for operation, status, document in answers(dialect):
        for _ in range(30):
            given = rng.choice((status, status, status, 302, 401, 500))
            properties.check_answer(HTTP_DIALECTS[dialect], operation, given, damaged(rng, document))
