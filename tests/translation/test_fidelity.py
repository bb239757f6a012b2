"""Nothing is lost without a report, nothing is altered, and odd but valid forms are read."""

import json
from codecs import BOM_UTF8
from decimal import Decimal

import pytest
from aiohttp import web

from tests.support import DIALECTS, sse
from tests.translation.pairs import J1, J3, PAIRS, R1, R3, Events, Refusal, Request, enveloped, method
from tests.translation.samples import ANSWER, DONE, HELLO, REPLY, REQUESTS, STARTED, TASK, TASK_RESULT, each, hello


def parts_key(dialect):
    return "content" if dialect == R3 else "parts"


def saying(dialect, *parts):
    return hello(dialect, message=HELLO[dialect] | {parts_key(dialect): list(parts)})


def parts_received(outcome, agent):
    return outcome.params["message"][parts_key(agent)]


def with_novelty(value):
    """A field that no version defines, in every object of the protocol."""
    if isinstance(value, list):
        return [with_novelty(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {key: item if key in ("metadata", "data") else with_novelty(item) for key, item in value.items()} | {
        "novel": {"kind": [1]}
    }


@pytest.mark.parametrize(("caller", "agent"), [(J3, J3), (R3, R3), (J1, J1), (R1, R1), (J1, R1), (R1, J1)])
async def test_unknown_fields_pass_between_equal_schemas(pairs, caller, agent):
    request = REQUESTS["send"][caller]
    params = with_novelty(request.body.get("params", request.body))
    result = with_novelty(TASK_RESULT[agent])
    outcome = await pairs.call(caller, agent, hello(caller, **params), result)
    assert (outcome.params, outcome.result, outcome.dropped) == (params, result, set())
    events = Events(with_novelty([STARTED[agent], DONE[agent]]))
    assert (await pairs.call(caller, agent, hello(caller, stream=True), events)).result == events


async def test_unknown_fields_are_named_and_counted_between_other_schemas(pairs):
    others = [pair for pair in PAIRS if pair[0] != pair[1] and not set(pair) <= {J1, R1}]
    for caller, agent in others:
        request = hello(caller, message=HELLO[caller] | {"mood": "good"})
        outcome = await pairs.call(caller, agent, request, TASK_RESULT[agent])
        assert (outcome.params["message"], outcome.dropped) == (HELLO[agent], {"Message.mood"})
        outcome = await pairs.call(caller, agent, REQUESTS["get"][caller], TASK[agent] | {"cost": 0})
        assert (outcome.result, outcome.dropped) == (TASK[caller], {"Task.cost"})
    assert pairs.gateway.metric("dropped_fields_total", field="unknown") == 2 * len(others) == 20
    assert pairs.gateway.metric("dropped_fields_total") == 20


async def test_name_of_a_dropped_field_stays_text_in_the_header(pairs):
    message = HELLO[J1] | {"a\r\nX-Evil: 1, é\ud83d": 1} | {f"field{number}" * 20: 1 for number in range(500)}
    outcome = await pairs.call(J1, J3, hello(J1, message=message), REPLY[J3])
    header = outcome.reply.headers["A2A-Gateway-Dropped"]
    assert outcome.result == REPLY[J1]
    assert header.isascii() and len(header) < 4000 and "X-Evil" not in outcome.reply.headers


async def test_metadata_of_a_call_is_carried_where_the_dialect_has_room(pairs):
    for name, operation, carriers in (("CancelRequest", "cancel", (J3, J1, R1)), ("GetRequest", "get", (J3,))):
        body = REQUESTS[operation][J3].body
        request = method(body["method"], body["params"] | {"metadata": {"why": "late"}})
        for agent in DIALECTS:
            outcome = await pairs.call(J3, agent, request, TASK[agent])
            if agent in carriers:
                assert (outcome.params["metadata"], outcome.dropped) == ({"why": "late"}, set())
            else:
                assert (outcome.received, outcome.dropped) == (REQUESTS[operation][agent], {f"{name}.metadata"})
    assert pairs.gateway.metric("dropped_fields_total", field="GetRequest.metadata") == 3


async def test_unknown_field_that_fits_no_query_is_reported(pairs):
    outcome = await pairs.call(J1, R1, method("GetTask", {"id": "T", "view": "full", "mask": ["id"]}), TASK[R1])
    assert (outcome.received.path, outcome.dropped) == ("/tasks/T?view=full", {"GetRequest.mask"})


VALUES = ["9007199254740993", "-9223372036854775809", "18446744073709551617", "1" + "0" * 400, "1e400", "1.5e-400"]
VALUES += ["0.1234567890123456789012345", "1.0", "1", r'"\ud83d"', r'{"\udc00":"\u2028\u0000"}']


def exactly(text):
    return json.loads(text, parse_float=lambda number: ("fraction", Decimal(number)))


@pytest.mark.parametrize("value", VALUES, ids=lambda value: value[:30])
async def test_numbers_and_strings_survive_exactly_in_both_directions(pairs, value):
    def written(document):
        return json.dumps(document).replace('"VALUE"', value).encode()

    held = {"metadata": {"n": "VALUE"}}
    replies = each(ANSWER[J3] | held, {"message": ANSWER[R3] | held}, {"message": ANSWER[J1] | held})
    for caller, agent in PAIRS:
        answer = written(enveloped(agent, replies[agent]))
        for stream, response in ((False, web.Response(body=answer)), (True, sse(b"data: %b\n\n" % answer))):
            request = hello(caller, stream, **held)
            outcome = await pairs.call(caller, agent, request._replace(body=written(request.body)), response)
            received = exactly(outcome.seen[0].body)
            assert received.get("params", received)["metadata"] == {"n": exactly(value)}
            got = exactly(outcome.reply.body.removeprefix(b"data: "))
            assert got == exactly(written(enveloped(caller, replies[caller])))


async def test_byte_order_mark_is_read_past_and_kept_within_text(pairs):
    for caller, agent in PAIRS:
        request = saying(caller, {"text": "\ufeffhi"})
        answer = web.Response(body=BOM_UTF8 + json.dumps(enveloped(agent, TASK_RESULT[agent])).encode())
        outcome = await pairs.call(
            caller, agent, request._replace(body=BOM_UTF8 + json.dumps(request.body).encode()), answer
        )
        assert (parts_received(outcome, agent)[0]["text"], outcome.result) == ("\ufeffhi", TASK_RESULT[caller])


async def test_proto_json_is_read_in_snake_case_with_numbers_and_nulls(pairs):
    parts = [{"text": "hi", "data": None, "url": None}, {"raw": "AP_-\n_w", "media_type": "a/b"}]
    message = {"message_id": "m1", "role": 1, "parts": parts, "task_id": None}
    request = hello(R1, message=message, configuration={"history_length": "3", "returnImmediately": "True"})
    outcome = await pairs.call(R1, J1, request, {"task": {"id": "T", "context_id": "C", "status": {"state": 3}}})
    assert outcome.params == {
        "message": HELLO[J1] | {"parts": [{"text": "hi"}, {"raw": "AP/+/w==", "mediaType": "a/b"}]},
        "configuration": {"historyLength": 3, "returnImmediately": True},
    }
    assert outcome.result == {"task": {"id": "T", "contextId": "C", "status": {"state": "TASK_STATE_COMPLETED"}}}


async def test_rest_03_is_read_under_the_field_names_of_its_proto(pairs):
    message = HELLO[R3] | {"content": [{"file": {"file_with_uri": "u", "mime_type": None}, "data": None}]}
    task = {"id": "T", "status": {"state": "TASK_STATE_FAILED", "update": ANSWER[R3]}}
    outcome = await pairs.call(R3, R3, Request("POST", "/v1/message:send", {"request": message}), {"task": task})
    assert parts_received(outcome, R3) == [{"file": {"fileWithUri": "u"}}]
    assert outcome.result["task"]["status"] == {"state": "TASK_STATE_FAILED", "message": ANSWER[R3]}


async def test_result_without_its_wrapper_or_tag_is_understood(pairs):
    untagged = {key: value for key, value in TASK[J3].items() if key != "kind"}
    for agent, answer, expected in [
        (J1, TASK[J1], TASK_RESULT),
        (R1, ANSWER[R1], REPLY),
        (J3, untagged, TASK_RESULT),
        (R3, TASK[J3], TASK_RESULT),
        (R1, TASK[R1] | {"kind": "task"}, TASK_RESULT),
    ]:
        assert (await pairs.call(J3, agent, hello(J3), answer)).result == expected[J3]
    update = {"taskId": "T", "contextId": "C", "artifact": {"artifactId": "A", "parts": [{"text": "x"}]}}
    events = Events([STARTED[J1]["task"], update, DONE[J1]["statusUpdate"]])
    outcome = await pairs.call(J1, J1, hello(J1, stream=True), events)
    assert outcome.result == [STARTED[J1], {"artifactUpdate": update}, DONE[J1]]


async def test_stray_kind_does_not_cost_an_answer_its_content(pairs):
    for agent, part in ((R3, {"text": "42"}), (J1, {"text": "42", "mediaType": "text/markdown"})):
        answer = ANSWER[agent] | {"kind": "message", parts_key(agent): [part]}
        assert (await pairs.call(J1, agent, hello(J1), answer)).result["message"].get("parts") == [part]


async def test_fields_that_jsonrpc_03_requires_are_filled_with_empty_values(pairs):
    outcome = await pairs.call(J3, J1, REQUESTS["get"][J3], {"id": "T", "status": {"timestamp": ""}, "artifacts": [{}]})
    empty = {"contextId": "", "artifacts": [{"artifactId": "", "parts": []}]}
    assert outcome.result == {"kind": "task", "id": "T", "status": {"state": "unknown"}, **empty}


async def test_optional_field_of_the_wrong_type_is_dropped_from_an_answer(pairs):
    outcome = await pairs.call(J1, J1, REQUESTS["get"][J1], TASK[J1] | {"metadata": ["a"]})
    assert ("metadata" in outcome.result, outcome.dropped) == (False, {"Task.metadata"})


async def test_timestamp_is_given_in_utc_or_reported(pairs):
    for written, expected in {
        "2027-01-02T02:45:27.754387+00:00": "2027-01-02T02:45:27.754387Z",
        "2027-01-01T00:30:00.123456789+01:00": "2026-12-31T23:30:00.123456789Z",
        "2027-01-02 02:45:27z": "2027-01-02T02:45:27Z",
        "2027-01-02T02:45:27": None,
        "0001-01-01T00:00:00+01:00": None,
        "yesterday": None,
    }.items():
        task = TASK[J3] | {"status": {"state": "completed", "timestamp": written}}
        for caller in DIALECTS:
            outcome = await pairs.call(caller, J3, REQUESTS["get"][caller], task)
            assert outcome.result["status"].get("timestamp") == (expected and (written if caller == J3 else expected))
            assert outcome.dropped == (set() if expected else {"TaskStatus.timestamp"})


ONCE, TWICE = {"file": {"fileWithBytes": "AP/+"}}, {"file": {"fileWithBytes": "QVAvKw=="}}
PYTHON = {"User-Agent": "python-httpx/0.28.1"}


def file_reply(dialect, part):
    return {"message": ANSWER[dialect] | {parts_key(dialect): [part]}}


async def test_bytes_are_doubled_for_a_rest_03_agent_that_answers_the_probe_as_python_does(pairs):
    pairs.probe_answers[R3] = Refusal(404, {"message": "Task not found"})
    outcome = await pairs.call(J1, R3, saying(J1, {"raw": "AP/+"}), file_reply(R3, TWICE))
    assert (parts_received(outcome, R3), outcome.result) == ([TWICE], file_reply(J1, {"raw": "AP/+"}))
    outcome = await pairs.call(J1, R3, hello(J1), file_reply(R3, ONCE))
    assert outcome.reply.reason == "agent_invalid_response"
    assert "rest03_bytes" in outcome.error["message"]


async def test_bytes_are_not_sent_on_a_guess(pairs):
    pairs.probe_answers[R3] = pairs.probe_answers[R1]
    outcome = await pairs.call(J1, R3, saying(J1, {"raw": "AP/+"}))
    assert (outcome.code, outcome.seen) == (-32004, [])
    assert "rest03_bytes" in outcome.error["message"]


@pytest.mark.parametrize(("setting", "part"), [("single", ONCE), ("double", TWICE)])
async def test_setting_settles_the_bytes_of_an_agent_with_no_probe(make_pairs, setting, part):
    pairs = await make_pairs(rest03_bytes=setting)
    outcome = await pairs.call(J1, R3, saying(J1, {"raw": "AP/+"}), REPLY[R3])
    assert (parts_received(outcome, R3), len(pairs.agents[R3].calls)) == ([part], 1)


async def test_only_a_python_caller_at_the_url_from_the_card_doubles_its_bytes(pairs):
    for prefix, headers, part in (("/sdk", PYTHON, TWICE), ("/sdk", {}, ONCE), ("", PYTHON, ONCE)):
        request = saying(R3, part)._replace(path=f"{prefix}/v1/message:send")
        outcome = await pairs.call(R3, J1, request, file_reply(J1, {"raw": "AP/+"}), headers=headers)
        assert (parts_received(outcome, J1), outcome.result) == ([{"raw": "AP/+"}], file_reply(R3, part))
    outcome = await pairs.call(R3, J1, saying(R3, ONCE)._replace(path="/sdk/v1/message:send"), headers=PYTHON)
    assert (outcome.code, outcome.seen) == (-32602, [])


def chunk(dialect, text, artifact="A", **fields):
    part = {"kind": "text", "text": text} if dialect == J3 else {"text": text}
    update = {"taskId": "T", "contextId": "C", "artifact": {"artifactId": artifact, "parts": [part]}, **fields}
    return {"kind": "artifact-update", **update} if dialect == J3 else {"artifactUpdate": update}


async def test_chunks_that_look_alike_each_keep_what_is_their_own(pairs):
    def tokens(dialect):
        texts = ["a", "b", "c", "", '"}]', "\\", "line\n", "\ud83d", "\ude00", "é" * 5000, "d", "e", "f"]
        alike = [chunk(dialect, text, append=True) for text in texts]
        others = [chunk(dialect, "g", append=True, metadata={"text": text}) for text in "hijk"]
        others += [chunk(dialect, "l", "B"), chunk(dialect, "m", append=True, lastChunk=True)]
        return Events([STARTED[dialect], chunk(dialect, "first"), *alike, *others, *alike, DONE[dialect]])

    for caller, agent in PAIRS:
        assert (await pairs.call(caller, agent, hello(caller, stream=True), tokens(agent))).result == tokens(caller)


async def test_data_that_was_wrapped_for_03_is_unwrapped_for_10(pairs):
    mark = {"data_part_compat": True}
    for data, metadata, expected in [
        ({"value": [1]}, mark, {"data": [1]}),
        ({"value": None}, mark | {"a": 1}, {"data": None, "metadata": {"a": 1}}),
        ({"value": 1}, {"a": 1}, {"data": {"value": 1}, "metadata": {"a": 1}}),
        ({"value": 1, "b": 2}, mark, {"data": {"value": 1, "b": 2}, "metadata": mark}),
    ]:
        parts = each({"kind": "data", "data": data}, {"data": {"data": data}}, None)
        for caller in (J3, R3):
            part = parts[caller] | {"metadata": metadata}
            for agent, received in ((J1, expected), (caller, part)):
                outcome = await pairs.call(caller, agent, saying(caller, part), REPLY[agent])
                assert parts_received(outcome, agent) == [received]


async def test_what_a_later_event_loses_is_counted(pairs):
    part = {"text": "x", "mediaType": "text/markdown"}
    lossy = chunk(J1, "x", append=True)
    lossy["artifactUpdate"]["artifact"]["parts"] = [part]
    events = Events([STARTED[J1], chunk(J1, "x"), *[lossy] * 5, DONE[J1]])
    outcome = await pairs.call(J3, J1, hello(J3, stream=True), events)
    assert outcome.result[2:-1] == [chunk(J3, "x", append=True)] * 5
    assert pairs.gateway.metric("dropped_fields_total", field="Part.mediaType") == 1
