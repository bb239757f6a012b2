"""Every operation between every pair of dialects."""

import pytest
from aiohttp import web

from tests.support import card_for
from tests.translation.pairs import J1, J3, PAIRS, R1, R3, Events, Refusal, Request, enveloped, method
from tests.translation.samples import EVENTS, HELLO, REPLY, REQUESTS, RESULTS, TASK, TASK_RESULT, each, hello


@pytest.mark.parametrize("operation", RESULTS)
async def test_agent_and_caller_each_see_their_own_dialect(pairs, operation):
    requests, results = REQUESTS[operation], RESULTS[operation]
    for caller, agent in PAIRS:
        outcome = await pairs.call(caller, agent, requests[caller], results[agent])
        assert outcome.received == requests[agent], (caller, agent)
        assert outcome.seen[0].headers["A2A-Version"] == agent[-3:]
        assert (outcome.reply.status, outcome.document) == (200, enveloped(caller, results[caller])), (caller, agent)
        assert not outcome.dropped
    labels = {"operation": operation, "caller_dialect": J3, "agent_dialect": R1, "outcome": "ok"}
    assert pairs.gateway.metric("requests_total", **labels) == 1


async def test_first_message_and_its_reply_gain_no_ids(pairs):
    configuration = each(
        {"configuration": {"acceptedOutputModes": [], "blocking": True}}, {"configuration": {"blocking": True}}, {}
    )
    for caller, agent in PAIRS:
        outcome = await pairs.call(caller, agent, hello(caller), REPLY[agent])
        assert outcome.params == {"message": HELLO[agent], **configuration[agent]}
        assert outcome.result == REPLY[caller]
        streamed = await pairs.call(caller, agent, hello(caller, stream=True), Events([REPLY[agent]]))
        assert streamed.result == [REPLY[caller]]


async def test_follow_up_keeps_both_ids_of_the_task_that_asked(pairs):
    ids = {"id": "task 7", "contextId": "context 9"}
    asked = each(
        {"kind": "task", **ids, "status": {"state": "input-required"}},
        {"task": {**ids, "status": {"state": "TASK_STATE_INPUT_REQUIRED"}}},
        {"task": {**ids, "status": {"state": "TASK_STATE_INPUT_REQUIRED"}}},
    )
    for caller, agent in PAIRS:
        assert (await pairs.call(caller, agent, hello(caller), asked[agent])).result == asked[caller]
        for given in ({"taskId": "task 7", "contextId": "context 9"}, {"taskId": "task 7"}, {"contextId": "context 9"}):
            outcome = await pairs.call(caller, agent, hello(caller, message=HELLO[caller] | given), REPLY[agent])
            assert outcome.params["message"] == HELLO[agent] | given


FILTERS = {"contextId": "a b", "status": "TASK_STATE_WORKING", "pageSize": 5, "pageToken": "x&y=", "historyLength": 1}
FILTERS |= {"statusTimestampAfter": "2027-01-01T00:00:00Z", "includeArtifacts": True}
LISTING = {
    J1: method("ListTasks", FILTERS),
    R1: Request(
        "GET",
        "/tasks?contextId=a%20b&status=TASK_STATE_WORKING&pageSize=5&pageToken=x%26y%3D&historyLength=1"
        "&statusTimestampAfter=2027-01-01T00%3A00%3A00Z&includeArtifacts=true",
    ),
    R3: Request("GET", "/v1/tasks"),
}
PAGE = {"tasks": [TASK[J1]], "nextPageToken": "more", "pageSize": 5, "totalSize": 9}


async def test_tasks_are_listed_between_the_bindings_of_10(pairs):
    for caller in (J1, R1):
        for agent in (J1, R1):
            outcome = await pairs.call(caller, agent, LISTING[caller], PAGE)
            assert (outcome.received, outcome.result) == (LISTING[agent], PAGE)
            empty = await pairs.call(caller, agent, LISTING[caller], {})
            assert empty.result == {"tasks": [], "nextPageToken": "", "pageSize": 0, "totalSize": 0}


async def test_rest_03_caller_gets_a_bare_list_and_is_told_of_further_pages(pairs):
    for agent in (J1, R1):
        outcome = await pairs.call(R3, agent, LISTING[R3], PAGE)
        assert (outcome.result, outcome.dropped) == ([TASK[R3]], {"TaskList.nextPageToken"})


async def test_listing_the_tasks_of_a_03_agent_is_unsupported(pairs):
    for caller, code in {R3: -32004, J1: -32004, R1: "UNSUPPORTED_OPERATION"}.items():
        for agent in (J3, R3):
            outcome = await pairs.call(caller, agent, LISTING[caller])
            assert (outcome.code, outcome.reply.reason, outcome.seen) == (code, "unsupported_operation", [])


async def test_list_method_that_03_lacks_is_not_translated(pairs):
    for agent in (R3, J1, R1):
        outcome = await pairs.call(J3, agent, method("tasks/list", {}))
        assert (outcome.code, outcome.seen) == (-32601, [])


async def test_extended_card_is_rewritten_in_the_shape_of_the_caller_alone(pairs):
    common = {"name": "Insider", "description": "For tests.", "version": "1", "capabilities": {"streaming": True}}
    common |= {"defaultInputModes": ["text/plain"], "defaultOutputModes": ["text/plain"], "skills": []}
    for caller, agent in PAIRS:
        base = pairs.gateway.url + pairs.gateway.base(pairs.agents[agent])
        old = {"url": base, "preferredTransport": "JSONRPC", "protocolVersion": "0.3.0"}
        old["additionalInterfaces"] = [
            {"url": base, "transport": "JSONRPC"},
            {"url": f"{base}/sdk", "transport": "HTTP+JSON"},
        ]
        new = [
            {"url": base, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"},
            {"url": base, "protocolBinding": "HTTP+JSON", "protocolVersion": "1.0"},
            {"url": base, "protocolBinding": "JSONRPC", "protocolVersion": "0.3"},
            {"url": f"{base}/sdk", "protocolBinding": "HTTP+JSON", "protocolVersion": "0.3"},
        ]
        card = card_for("https://inside.example/a2a", agent, name="Insider")
        outcome = await pairs.call(caller, agent, REQUESTS["extended_card"][caller], card)
        assert outcome.received == REQUESTS["extended_card"][agent]
        assert outcome.result == common | each(old, old, {"supportedInterfaces": new})[caller]
        assert outcome.reply.headers["Cache-Control"] == "no-store"


async def test_caller_of_02_gets_the_extended_card_beside_the_endpoint(pairs):
    request = Request("GET", "/agent/authenticatedExtendedCard")
    outcome = await pairs.call(R3, J1, request, card_for("https://inside.example", name="Insider"))
    assert (outcome.received, outcome.result["name"]) == (REQUESTS["extended_card"][J1], "Insider")


@pytest.mark.parametrize(("dialect", "verbs"), [(R3, ["GET", "POST"]), (R1, ["POST", "GET"])])
async def test_subscribe_is_taken_and_tried_with_either_verb(pairs, dialect, verbs):
    for verb in verbs:
        request = REQUESTS["subscribe"][dialect]._replace(verb=verb)
        outcome = await pairs.call(dialect, dialect, request, web.Response(status=405), EVENTS[dialect])
        assert ([seen.method for seen in outcome.seen], outcome.result) == (verbs, EVENTS[dialect])


async def test_any_2xx_is_success(pairs):
    outcome = await pairs.call(J1, R3, hello(J1), Refusal(201, TASK_RESULT[R3]))
    assert outcome.result == TASK_RESULT[J1]


@pytest.mark.parametrize("path", ["", "/"])
async def test_jsonrpc_caller_gets_its_own_id_back(pairs, path):
    for call_id in (0, -7, "", "ü\n", 1.5, 2**70, None):
        request = Request("POST", path, hello(J1).body | {"id": call_id})
        outcome = await pairs.call(J1, J3, request, REPLY[J3])
        assert outcome.document == {"jsonrpc": "2.0", "id": call_id, "result": REPLY[J1]}


async def test_method_name_tells_the_version_whatever_the_header_says(pairs):
    for caller, stated in ((J3, "1.0"), (J1, "0.3"), (J1, ""), (J1, "1.4"), (J3, "0.2")):
        outcome = await pairs.call(caller, R1, hello(caller), REPLY[R1], headers={"A2A-Version": stated})
        assert (outcome.result, outcome.seen[0].headers.getall("A2A-Version")) == (REPLY[caller], ["1.0"])


async def test_extensions_header_is_renamed_both_ways(pairs):
    names = each("X-A2A-Extensions", "X-A2A-Extensions", "A2A-Extensions")
    for caller, agent in PAIRS:
        answer = web.json_response(enveloped(agent, REPLY[agent]), headers={names[agent]: "urn:b"})
        outcome = await pairs.call(caller, agent, hello(caller), answer, headers={names[caller]: "urn:a, urn:b"})
        for headers, expected in (
            (outcome.seen[0].headers, [(names[agent], "urn:a, urn:b")]),
            (outcome.reply.headers, [(names[caller], "urn:b")]),
        ):
            assert [pair for pair in headers.items() if "extensions" in pair[0].lower()] == expected
