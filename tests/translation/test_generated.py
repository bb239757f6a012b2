"""Generated payloads lose nothing between any two dialects but what A2A-Gateway-Dropped names."""

import json

import pytest

from tests.translation.oracle import Writer
from tests.translation.pairs import PAIRS, Events
from tests.translation.samples import DONE, REPLY, REQUESTS, hello


def written(what, seed, source, target):
    """One payload as its sender writes it and as its receiver should get it, and what is lost on the way."""
    translator = Writer(seed, source, target)
    return what(Writer(seed, source, source)), what(translator), translator.lost


def text(value):
    """To Python, 1 equals 1.0 and True."""
    return json.dumps(value, sort_keys=True, indent=1)


@pytest.mark.parametrize(("caller", "agent"), PAIRS)
async def test_nothing_is_lost_but_what_is_named(pairs, caller, agent):
    for number in range(20):
        seed = f"{caller} {agent} {number}"

        sent, expected, lost = written(Writer.message, seed, caller, agent)
        outcome = await pairs.call(caller, agent, hello(caller, message=sent), REPLY[agent])
        assert (text(outcome.params["message"]), outcome.dropped) == (text(expected), lost), seed

        for what, request in ((Writer.reply, hello(caller)), (Writer.task, REQUESTS["cancel"][caller])):
            sent, expected, lost = written(what, seed, agent, caller)
            outcome = await pairs.call(caller, agent, request, sent)
            assert (text(outcome.result), outcome.dropped) == (text(expected), lost), seed

        sent, expected, lost = written(Writer.event, seed, agent, caller)
        outcome = await pairs.call(caller, agent, hello(caller, stream=True), Events([sent, DONE[agent]]))
        assert (text(outcome.result[0]), outcome.dropped) == (text(expected), lost), seed
