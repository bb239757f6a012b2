"""Seals are a stored format, and both they and notifications come from outside."""

import json

from hypothesis import given
from hypothesis import strategies as st

from gateway.config.settings import Limits
from gateway.core.push.notification import Notification, written_for_03, written_for_10
from gateway.core.push.seals import Sealer
from gateway.core.push.subscription import Subscription
from gateway.protocol.errors import Malformed
from gateway.protocol.jsontext import InvalidJson
from tests.push.rig import KEY, OTHER_KEY
from tests.upstream.wire import J1, J3

SEALER, LIMITS = Sealer([KEY]), Limits()
STORED = (
    "1UYpYss9oiLRCyB37wQsxZMrb4hGHT7-8wjmuXbZ-Ls7WvfYpDci1wUGaS0EOpAgK79n8Km5FPFkpoLvhxNmBBtbr6"
    "4Y0Gh6-2BEdeolZKJuRFWscfFcBUuKw0s5zxsTdq3lL__LQeV-QnAJyvjWR-Da_NhJv"
)
TEXT = st.text(st.characters() | st.just("\ud800"), max_size=20)
KEYS = st.sampled_from(["kind", "task", "message", "statusUpdate", "status", "state", "id", "taskId", "parts", "text"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | KEYS | TEXT,
    lambda values: st.lists(values, max_size=2) | st.dictionaries(KEYS, values, max_size=3),
    max_leaves=6,
)
EVENTS = [
    event
    for wire in (J3, J1)
    for event in (
        wire.task(artifacts=[wire.artifact()]),
        wire.status("failed", message=wire.bare_message("why")),
        wire.chunk(),
        wire.message(),
    )
]


def test_stored_seal_of_version_1_opens():
    assert Sealer([OTHER_KEY, KEY]).open(STORED)._asdict() == {
        "url": "https://hooks.example/ä",
        "token": "K",
        "scheme": "Bearer",
        "credentials": "X",
        "version": "0.3",
        "caller": "ann",
        "agent": "billing",
        "tenant": "acme",
        "task_id": "T",
        "expires_at": 1800000000,
    }
    assert Sealer([OTHER_KEY]).open(STORED) is None


@given(st.lists(TEXT, min_size=9, max_size=9), st.integers(0, 1 << 40))
def test_seal_opens_to_what_was_sealed_and_is_never_the_same(texts, expires_at):
    subscription = Subscription(*texts, expires_at)
    assert SEALER.open(seal := SEALER.seal(subscription)) == subscription
    assert SEALER.seal(subscription) != seal


@given(st.integers(0, len(STORED) - 2), st.integers(0, 9), TEXT | st.text("1Aa_-=", max_size=4))
def test_changed_seal_does_not_open(start, length, inserted):
    changed = STORED[:start] + inserted + STORED[start + length :]
    # The last character may have bits that base64 does not use.
    assert SEALER.open(changed) is None or changed[:-1] == STORED[:-1]
    assert SEALER.open(STORED[:start]) is None


@st.composite
def damaged(draw, value):
    if not (value and isinstance(value, dict | list)) or draw(st.integers(0, 3)) == 0:
        return draw(VALUES)
    key = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    copy = value.copy()
    copy[key] = draw(damaged(value[key]))
    return copy


def check(body):
    try:
        notification = Notification.parse(body, LIMITS)
        (kind,) = notification.read({}).value
        assert type(json.loads(written_for_10(notification.read({})))[kind]) is dict
        if kind in ("task", "statusUpdate"):
            task = json.loads(written_for_03(notification.read({}), None))
            assert task["kind"] == "task" and {"id", "contextId", "status"} <= task.keys()
    except (InvalidJson, Malformed):
        pass


@given(st.sampled_from(EVENTS).flatmap(damaged))
def test_damaged_notification_is_translated_or_refused(document):
    check(json.dumps(document).encode())


@given(st.binary(max_size=30) | VALUES.map(lambda value: json.dumps(value).encode()))
def test_any_body_is_translated_or_refused(body):
    check(body)
