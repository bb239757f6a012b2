"""Every operation between every pair of the six dialects."""

import itertools
import json

import pytest
from aiohttp import web

from tests.grpc_binding.rigs import G1, G3
from tests.support import DIALECTS, card_for, sse
from tests.translation.pairs import J1, R1, R3, TASK_NOT_FOUND, Events, Outcome, enveloped
from tests.translation.samples import CONFIG, QUESTION, REQUESTS, RESULTS, SEND_PARAMS, TASK

PAIRS = list(itertools.product((*DIALECTS, G3, G1), repeat=2))
WITH_GRPC = [pair for pair in PAIRS if {G3, G1} & set(pair)]
KEY = {"a2a-gateway-key": "key-of-the-planner"}
CALLERS = {"planner": {"key": "key-of-the-planner", "rest03_bytes": "single"}}
SCHEMA = {G3: R3, G1: R1}
# Proto JSON leaves out `blocking: false`.
_SEND_03 = {
    "message": QUESTION[R3],
    "configuration": {"acceptedOutputModes": ["text/plain"], "historyLength": 3},
    "metadata": {"at": "request"},
}
_CONFIG_03, _CONFIG_10 = {"name": "tasks/T/pushNotificationConfigs/P"}, {"taskId": "T", "id": "P"}
CALLS = {
    "send": {G3: ("SendMessage", _SEND_03), G1: ("SendMessage", SEND_PARAMS[R1])},
    "stream": {G3: ("SendStreamingMessage", _SEND_03), G1: ("SendStreamingMessage", SEND_PARAMS[R1])},
    "get": {
        G3: ("GetTask", {"name": "tasks/T", "historyLength": 2}),
        G1: ("GetTask", {"id": "T", "historyLength": 2}),
    },
    "cancel": {G3: ("CancelTask", {"name": "tasks/T"}), G1: ("CancelTask", {"id": "T"})},
    "subscribe": {G3: ("TaskSubscription", {"name": "tasks/T"}), G1: ("SubscribeToTask", {"id": "T"})},
    "push_set": {
        G3: ("CreateTaskPushNotificationConfig", {"parent": "tasks/T", "configId": "P", "config": CONFIG[R3]}),
        G1: ("CreateTaskPushNotificationConfig", CONFIG[R1]),
    },
    "push_get": {G3: ("GetTaskPushNotificationConfig", _CONFIG_03), G1: ("GetTaskPushNotificationConfig", _CONFIG_10)},
    "push_list": {
        G3: ("ListTaskPushNotificationConfig", {"parent": "tasks/T"}),
        G1: ("ListTaskPushNotificationConfigs", {"taskId": "T"}),
    },
    "push_delete": {
        G3: ("DeleteTaskPushNotificationConfig", _CONFIG_03),
        G1: ("DeleteTaskPushNotificationConfig", _CONFIG_10),
    },
    "extended_card": {G3: ("GetAgentCard", {}), G1: ("GetExtendedAgentCard", {})},
}


def result_in(dialect, operation):
    result = RESULTS[operation][SCHEMA.get(dialect, dialect)]
    if dialect != G3 or not isinstance(result, Events):
        return result
    working = {key: value for key, value in result[1]["statusUpdate"].items() if key != "final"}
    return [result[0], {"statusUpdate": working}, *result[2:]]


def request_in(dialect, operation):
    return (CALLS if dialect in SCHEMA else REQUESTS)[operation][dialect]


class Rig:
    def __init__(self, caller, agents):
        self.caller, self.gateway, self.agents = caller, caller.gateway, agents

    async def call(self, caller, dialect, request, result):
        """What the agent received, and what the caller got."""
        agent, seen = self.agents[dialect], []

        def answer(call):
            if "-4" in call.path + call.body.decode():  # the random id of a probe
                return web.json_response(TASK_NOT_FOUND[dialect].body, status=TASK_NOT_FOUND[dialect].status)
            seen.append(call)
            document = enveloped(dialect, result)
            return sse(*document) if isinstance(result, Events) else web.json_response(document)

        agent.answer = result if dialect in SCHEMA else answer
        got = await self._ask(caller, agent, request)
        if dialect not in SCHEMA:
            return Outcome(caller, seen, None).received, got
        (call,) = agent.calls
        agent.calls.clear()
        assert call.metadata["a2a-version"] == dialect[-3:]
        return (call.method, call.json), got

    async def _ask(self, caller, agent, request):
        if caller in SCHEMA:
            outcome = await self.caller.call(agent, *request, caller, metadata=KEY.items())
            assert (outcome.code, outcome.trailers) == ("OK", {}), outcome
            return outcome.results if "Stream" in request[0] or "Subscri" in request[0] else outcome.result
        verb, path, body = request
        data, headers = body and json.dumps(body), KEY | ({"A2A-Version": "1.0"} if caller in (J1, R1) else {})
        reply = await self.gateway.request(verb, self.gateway.base(agent) + path, data=data, headers=headers)
        assert "A2A-Gateway-Dropped" not in reply.headers
        return Outcome(caller, [], reply).result


@pytest.fixture
def make_rig(make_caller, make_agent, make_grpc_agent):
    async def make(**settings):
        agents = {dialect: await make_agent(dialect) for dialect in DIALECTS}
        agents |= {dialect: await make_grpc_agent(dialect) for dialect in SCHEMA}
        settings |= {"push": "direct", "rest03_bytes": "single"}
        return Rig(await make_caller(agents={"127.0.0.1": settings}, callers=CALLERS), agents)

    return make


@pytest.mark.parametrize("operation", RESULTS)
async def test_agent_and_caller_each_see_their_own_dialect(make_rig, operation):
    rig = await make_rig(normalize=True)
    assert len(PAIRS) == 36
    for caller, agent in PAIRS:
        received, got = await rig.call(caller, agent, request_in(caller, operation), result_in(agent, operation))
        assert (received, got) == (request_in(agent, operation), result_in(caller, operation)), (caller, agent)
    labels = {"operation": operation, "caller_dialect": G3, "agent_dialect": G1, "outcome": "ok"}
    assert rig.gateway.metric("requests_total", **labels) == 1


@pytest.mark.parametrize("operation", RESULTS)
async def test_peers_that_share_a_schema_need_no_translation(make_rig, operation):
    rig = await make_rig()
    for caller, agent in ((G3, G3), (G1, G1), (G1, J1), (G1, R1), (J1, G1), (R1, G1)):
        received, got = await rig.call(caller, agent, request_in(caller, operation), result_in(agent, operation))
        result = result_in(agent, operation) or {}
        assert (received, got) == (request_in(agent, operation), result), (caller, agent)


async def test_extended_card_leads_back_to_the_gateway(make_rig):
    rig = await make_rig()
    skills = [{"id": "s", "name": "S", "description": "Secret.", "tags": ["t"]}]
    for caller, agent in WITH_GRPC:
        card = card_for("https://inside.example/a2a", SCHEMA.get(agent, agent), name="Insider", skills=skills)
        received, got = await rig.call(caller, agent, request_in(caller, "extended_card"), card)
        assert received == request_in(agent, "extended_card")
        assert (got["name"], got["skills"][0]["description"]) == ("Insider", "Secret.")
        assert "inside.example" not in str(got)
        base = rig.gateway.url + rig.gateway.base(rig.agents[agent])
        if caller.endswith("0.3"):
            assert got["url"] == base
            continue
        ours = {"url": f"127.0.0.1:{rig.caller.port}", "protocolBinding": "GRPC", "protocolVersion": "1.0"}
        assert got["supportedInterfaces"][0]["url"] == base
        assert got["supportedInterfaces"][-1] == ours | {"tenant": rig.agents[agent].name}


async def test_tasks_are_listed_in_10_only(make_rig):
    rig = await make_rig()
    filters = {"contextId": "C", "status": "TASK_STATE_WORKING", "statusTimestampAfter": "2027-01-01T00:00:00Z"}
    page = {"tasks": [TASK[J1]], "nextPageToken": "more", "pageSize": 5, "totalSize": 9}
    assert await rig.call(G1, G1, ("ListTasks", filters), page) == (("ListTasks", filters), page)
    received, got = await rig.call(G1, J1, ("ListTasks", filters), page)
    assert (received.body["method"], received.body["params"], got) == ("ListTasks", filters, page)
    assert await rig.call(J1, G1, received, page) == (("ListTasks", filters), page)
    refused = await rig.caller.call(rig.agents[G3], "ListTasks", {}, metadata=KEY.items())
    assert (refused.code, refused.reason, rig.agents[G3].calls) == ("FAILED_PRECONDITION", "unsupported_operation", [])


async def test_task_id_of_03_is_all_that_follows_tasks(make_rig):
    rig, odd = await make_rig(), "a/pushNotificationConfigs/b"
    received, _ = await rig.call(G3, G1, ("CancelTask", {"name": f"tasks/{odd}"}), TASK[J1])
    assert received == ("CancelTask", {"id": odd})
