"""Reports rest on the data that errors carry, so rewording a message changes nothing but the report's prose."""

import pytest
from aiohttp import web

from gateway.protocol.errors import GatewayError
from tests.support import CARD_PATH
from tests.validator.cards import INTERFACE, card_10, changed, graded
from tests.validator.test_rules import FAULTS

LEGACY_PATH = "/.well-known/agent.json"
BROKEN_JSON = '{\n"a" 1}'
# The second wording looks like the messages about HTML and about syntax errors.
WORDINGS = ["reworded", "The card at , x is HTML, or not JSON at line 98, column 99."]
NOT_CARDS = [b"", b"[]", b"{}", b"<html>", BROKEN_JSON.encode(), b'{\n "a": NaN}', b'{"a": "\xff"}', b"[" * 5000]


@pytest.fixture(params=WORDINGS, ids=["plain", "misleading"])
def reword(request, monkeypatch):
    """After `reword()`, every GatewayError has the same `detail` and `problem`, and its own data."""
    original = GatewayError.__init__

    def reworded(self, reason, detail, hint="", **data):
        original(self, reason, request.param, hint, **data | {"problem": request.param})

    return lambda: monkeypatch.setattr(GatewayError, "__init__", reworded)


def without_prose(value):
    """What is left includes the grade, and each issue's code, path, line, column and choice of remedy."""
    if isinstance(value, list):
        return [without_prose(item) for item in value]
    if isinstance(value, dict):
        return {key: without_prose(item) for key, item in value.items() if key not in ("message", "problem", "steps")}
    return value


def page(text, content_type="application/json"):
    return lambda seen: web.Response(text=text, content_type=content_type)


def test_rewording_changes_no_report_on_a_pasted_card(reword):
    documents = [*NOT_CARDS, *(row[0] for row in FAULTS)]
    before = [graded(document) for document in documents]
    reword()
    after = [graded(document) for document in documents]
    assert after != before
    assert without_prose(after) == without_prose(before)


@pytest.mark.parametrize(
    ("current", "legacy", "position", "remedy"),
    [
        (page(BROKEN_JSON), None, (2, 5), "Look there"),
        (page("<p>", "text/html"), page(BROKEN_JSON), (2, 5), "Look there"),
        (page("[]"), page(BROKEN_JSON), (2, 5), "Look there"),
        (None, page("<p>", "text/html"), (None, None), "home page"),
        (page("[]"), None, (None, None), "one JSON object"),
        (page(BROKEN_JSON, "text/html"), lambda seen: web.Response(status=401), (None, None), "Let anyone read"),
    ],
)
async def test_rewording_changes_no_report_on_merged_misses(
    reword, validate, flawless, current, legacy, position, remedy
):
    flawless.pages = {CARD_PATH: current, LEGACY_PATH: legacy}
    before = await validate(flawless)
    reword()
    after = await validate(flawless)
    assert after["issues"] != before["issues"]
    assert without_prose(after) == without_prose(before)
    [issue] = after["issues"]
    assert (issue.get("line"), issue.get("column")) == position
    assert remedy in issue["remedy"]


async def test_problem_that_ends_in_a_dot_still_names_its_field(validate, flawless):
    flawless.card["url"] = "/a2a?key=s3cret"
    [issue] = (await validate(flawless, "&endpoint=0"))["issues"]
    assert issue["problem"].startswith("url is relative")


def test_binding_that_reads_like_a_message_is_quoted_as_a_binding():
    [issue] = graded(card_10(changed(INTERFACE, protocolBinding="of type chat")))["issues"]
    assert 'is "of type chat", which is no binding' in issue["problem"]
