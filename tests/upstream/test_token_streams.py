"""In a long run of like chunks, each is translated exactly as it would be alone."""

import json

import pytest

from tests.sockets import frame
from tests.support import sse
from tests.upstream.wire import J1, J3, R1, R3, each

TEXTS = [
    "a",
    "b",
    "c",
    "d",
    "e",
    "",
    '"',
    "\\",
    '\\"',
    "\n",
    "é😀",
    "\u2028",
    '"},{"text":"x',
    "\ud83d",
    "x" * 5000,
    "f",
]
RUN = TEXTS[:5] * 4


def run(wire, texts=RUN, artifact_id="A", **fields):
    return [wire.chunk(text, artifact_id, append=True, **fields) for text in texts]


def with_parts(wire, *parts, **fields):
    update = {"taskId": "T", "contextId": "C", **fields, "artifact": {"artifactId": "A", "parts": list(parts)}}
    return wire.tagged("artifactUpdate", update | {"append": True})


def eventful(wire):
    """Runs of chunks, with every kind of change between them."""
    return [
        *run(wire, RUN + TEXTS * 3),
        wire.chunk("other", "B"),
        *run(wire, artifact_id="B"),
        wire.status("working"),
        *run(wire),
        *[with_parts(wire, *wire.parts("same"), metadata={"text": text}) for text in RUN],
        *[with_parts(wire, *wire.parts(text), metadata={"text": "same"}) for text in RUN],
        *run(wire),
        *[with_parts(wire, *wire.parts(text), *wire.parts(text + "2")) for text in RUN],
        *[wire.chunk(text) for text in RUN],
        *run(wire),
        *run(wire, ["last"], lastChunk=True),
    ]


def whole(wire, chunks):
    return [wire.task("working"), wire.chunk("start"), *chunks, wire.status("completed", final=True)]


@each("caller")
@each("theirs")
async def test_long_stream_is_translated_event_by_event(gateway, make_agent, caller, theirs):
    agent = await make_agent(theirs.name)
    agent.answer = theirs.stream(*whole(theirs, eventful(theirs)))
    assert caller.events(await caller.call(gateway, agent, "stream")) == whole(caller, eventful(caller))


@pytest.mark.parametrize("text", [b"7", b"null", b'{"a":1}', b'"open', b'"\xff"'])
async def test_chunk_with_a_broken_text_is_not_taken_for_a_repeat(gateway, make_agent, text):
    agent, chunks = await make_agent("rest-1.0"), run(R1)
    broken = b"data: %b\n\n" % json.dumps(chunks[0]).encode().replace(b'"a"', text)
    agent.answer = sse(*whole(R1, [*chunks, broken]))
    reply = await J3.call(gateway, agent, "stream")
    assert J3.events(reply)[:-1] == whole(J3, run(J3))[:-1]
    assert reply.message.startswith("agent_invalid_response: ")


@pytest.mark.parametrize("caller", [J1, J3])
async def test_unknown_field_of_each_chunk_is_kept_or_reported(gateway, agent, caller):
    agent.answer = J1.stream(*whole(J1, run(J1, novel=1)))
    reply = await caller.call(gateway, agent, "stream")
    assert caller.events(reply) == whole(caller, run(J1, novel=1) if caller == J1 else run(J3))
    assert ("novel" in reply.headers.get("A2A-Gateway-Dropped", "")) is (caller == J3)


async def test_bytes_beside_the_text_of_each_chunk_are_converted(make_gateway, make_agent):
    agent = await make_agent("rest-0.3")
    gateway = await make_gateway(agents={agent.name: {"rest03_bytes": "double"}})
    doubled = [with_parts(R3, {"text": text}, {"file": {"fileWithBytes": "QVAvKw=="}}) for text in RUN]
    agent.answer = sse(*map(frame, whole(R3, doubled)))
    expected = [with_parts(R1, {"text": text}, {"raw": "AP/+"}) for text in RUN]
    assert (await gateway.stream(agent)).events == whole(R1, expected)


# As the agent writes it, and as a caller of another schema gets it.
TIMES = [
    *[(f"2027-01-02T03:04:{second:02}+00:00", f"2027-01-02T03:04:{second:02}Z") for second in range(12)],
    ("2027-01-02T03:04:05.5Z", "2027-01-02T03:04:05.5Z"),
    ("2027-01-02T05:04:05+02:00", "2027-01-02T03:04:05Z"),
    ("2027-01-02T03:04:05", None),
]


def statuses(wire, timestamp_of):
    def said(number, state):
        times = TIMES[number % len(TIMES)]
        metadata = {"timestamp": times[0], "note": "100%b"}
        message = wire.bare_message(TEXTS[number % len(TEXTS)], messageId=f"m{number}", metadata=metadata)
        timestamp = {"timestamp": timestamp_of(*times)} if timestamp_of(*times) else {}
        return wire.status(state, final=state == "input-required", **timestamp, message=message)

    return [said(*numbered) for numbered in enumerate(["working"] * 45 + ["input-required"] + ["working"] * 30)]


@each("caller")
@each("theirs")
async def test_long_run_of_status_messages_is_translated_event_by_event(make_gateway, make_agent, caller, theirs):
    agent = await make_agent(theirs.name)
    gateway = await make_gateway(agents={agent.name: {"normalize": True}})
    agent.answer = theirs.stream(*whole(theirs, statuses(theirs, lambda written, utc: written)))
    expected = statuses(caller, lambda written, utc: utc and (written if caller == theirs == J3 else utc))
    assert caller.events(await caller.call(gateway, agent, "stream")) == whole(caller, expected)


async def test_stream_that_goes_back_to_repeated_statuses_and_closes_is_still_cut(gateway, agent):
    working = [J1.status("working", message=J1.bare_message(text)) for text in RUN]
    agent.answer = J1.stream(J1.task("working"), *working, *[J1.status("input-required")] * 4, *working)
    assert (await gateway.stream(agent)).message.startswith("stream_interrupted: ")
