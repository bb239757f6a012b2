"""What protobuf can carry, and what becomes of the rest."""

import json

import pytest
from a2a.types import a2a_pb2
from aiohttp import web
from google.protobuf import json_format
from google.protobuf.message import DecodeError
from hypothesis import given
from hypothesis import strategies as st

from gateway.protocol.dialects import GRPC_03, GRPC_10
from gateway.protocol.errors import Malformed
from gateway.protocol.grpc.counting import count_values
from gateway.protocol.grpc.metadata import as_fields, as_metadata
from gateway.protocol.grpc.methods import METHODS
from gateway.protocol.grpc.protojson import from_json, to_json
from gateway.protocol.operations import SEND, STREAM
from tests.grpc_binding.rigs import G3, REPLY
from tests.support import MESSAGE, rpc_result

_NUMBERS = st.integers(-(2**53), 2**53) | st.floats(allow_nan=False, allow_infinity=False)
_JSON = st.recursive(
    st.none() | st.booleans() | _NUMBERS | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=8,
)
_STRUCTS = st.dictionaries(st.text(max_size=3), _JSON, max_size=3)
_PARTS = st.one_of(
    st.fixed_dictionaries({key: values}, optional={"metadata": _STRUCTS, "filename": st.text(max_size=3)})
    for key, values in {
        "text": st.text(max_size=5),
        "data": _JSON,
        "raw": st.sampled_from(["", "AP/+", "aGk="]),
    }.items()
)
_MESSAGES = st.fixed_dictionaries(
    {"parts": st.lists(_PARTS, max_size=3), "role": st.sampled_from(["ROLE_USER", "ROLE_AGENT", 7])},
    optional={"metadata": _STRUCTS, "extensions": st.lists(st.text(max_size=3), max_size=2)},
)
_TIMES = st.datetimes().map(lambda time: time.isoformat() + "Z")
_TASKS = st.fixed_dictionaries({"status": st.fixed_dictionaries({"message": _MESSAGES, "timestamp": _TIMES})})


def written(json, kind=a2a_pb2.Part, dropped=None):
    from_json(json, message := kind(), {} if dropped is None else dropped)
    return message


def with_data(data):
    return MESSAGE | {"parts": [{"data": data}]}


@given(_TASKS)
def test_converter_agrees_with_json_format(task):
    official = json_format.ParseDict(task, a2a_pb2.Task())
    assert written(task, a2a_pb2.Task) == official
    assert to_json(official) == json_format.MessageToDict(official)


def values_in(json):
    members = json.values() if isinstance(json, dict) else json if isinstance(json, list) else ()
    return 1 + sum(map(values_in, members))


@given(_JSON)
def test_values_are_counted_as_in_json(data):
    part = json_format.ParseDict({"data": data}, a2a_pb2.Part())
    assert count_values(part.SerializeToString(), part.DESCRIPTOR, 1000) == values_in(data)


@given(st.binary(max_size=40) | st.just(b"\xff" * 12))
def test_any_bytes_are_counted_only_up_to_the_limit(data):
    assert 0 <= count_values(data, a2a_pb2.Part.DESCRIPTOR, 3) <= 4


def test_every_request_of_10_has_its_tenant_found():
    for method in METHODS[GRPC_10].values():
        assert method.tenant_in(method.request_type(tenant="billing").SerializeToString()) == "billing"


@pytest.mark.parametrize("wrap", [lambda inner: {"a": inner}, lambda inner: [inner]])
@pytest.mark.parametrize("core", [1, {}, []])
@pytest.mark.parametrize(
    ("kind", "place"),
    [
        (METHODS[GRPC_10][SEND].request_type, lambda value: {"metadata": {"a": value}}),
        (METHODS[GRPC_10][STREAM].result_type, lambda value: {"task": {"status": {"message": with_data(value)}}}),
        (
            METHODS[GRPC_03][STREAM].result_type,
            lambda value: {"task": {"status": {"message": {"content": [{"data": {"data": {"a": value}}}]}}}},
        ),
    ],
)
def test_depth_is_refused_exactly_where_protobuf_refuses_it(wrap, core, kind, place):
    def official(value):
        return kind.FromString(json_format.ParseDict(place(value), kind(), max_recursion_depth=500).SerializeToString())

    with pytest.raises(DecodeError):
        for _ in range(60):
            official(wrap(core))
            core = wrap(core)
    assert written(place(core), kind) == official(core)
    with pytest.raises(Malformed, match="nested deeper than protobuf can read"):
        written(place(wrap(core)), kind)


@pytest.mark.parametrize(
    ("part", "problem"),
    [
        ({"text": "\ud800"}, "text has a value that protobuf cannot hold"),
        ({"data": ["\ud800"]}, "data has a value that protobuf cannot hold"),
        ({"metadata": {"\ud800": 1}}, "metadata has a value that protobuf cannot hold"),
        ({"data": {"n": [2**53 + 1]}}, "data.n[0] is a number that a protobuf Struct cannot hold exactly"),
        ({"metadata": []}, "metadata must be an object"),
        ({"text": "a", "url": "b"}, "url cannot be given together with text"),
        ([], "the payload must be an object"),
    ],
)
def test_what_a_message_cannot_hold_is_named(part, problem):
    with pytest.raises(Malformed) as raised:
        written(part)
    assert str(raised.value) == problem


def test_list_and_enum_of_the_wrong_kind_are_named():
    for message, problem in (({"parts": {}}, "parts must be a list"), ({"role": "boss"}, "role must be one of ROLE_")):
        with pytest.raises(Malformed, match=problem):
            written(message, a2a_pb2.Message)


@pytest.mark.parametrize("part", [{"text": "a", "url": "", "data": None}, {"data": None, "url": "", "text": "a"}])
def test_empty_content_does_not_replace_real_content(part):
    assert written(part) == a2a_pb2.Part(text="a")


def test_maps_of_a_card_are_carried():
    flows = {"clientCredentials": {"tokenUrl": "https://login.example", "scopes": {"read": "To read"}}}
    card = {"securitySchemes": {"oauth": {"oauth2SecurityScheme": {"flows": flows}}}}
    assert written(card, a2a_pb2.AgentCard) == json_format.ParseDict(card, a2a_pb2.AgentCard())
    assert to_json(written(card, a2a_pb2.AgentCard)) == card


def test_time_beyond_the_year_9999_is_refused():
    with pytest.raises(Malformed, match="timestamp is no valid time"):
        to_json(a2a_pb2.TaskStatus(timestamp={"seconds": 2**50}))


def test_metadata_holds_binary_and_printable_values_only():
    fields, dropped = [("A-Bin", "AP8"), ("B", "b"), ("C", "ü"), ("D-Bin", "A"), ("grpc-timeout", "1S")], {}
    assert as_metadata(fields, dropped) == [("a-bin", b"\0\xff"), ("b", "b")]
    assert list(dropped) == ["header:c", "header:d-bin", "header:grpc-timeout"]
    assert as_fields([("a-bin", b"\0\xff"), ("grpc-timeout", "1S")]) == [(b"a-bin", b"AP8=")]


async def test_whole_numbers_stay_whole(caller, agent, grpc_agent):
    numbers = [3, -(2**53), 1.5, 1e300]
    agent.answer, grpc_agent.answer = rpc_result(REPLY), {"message": with_data(numbers)}
    await caller.send(agent, with_data(numbers))
    for body in (agent.calls[0].body, (await caller.gateway.send(grpc_agent)).body):
        assert b"[3,-9007199254740992,1.5,1e" in body


@pytest.mark.parametrize("number", ["9007199254740993", "1" + "0" * 30 + "1", "1e400"])
async def test_number_that_a_struct_would_round_fails_the_call(caller, agent, grpc_agent, number):
    def body(document):
        return json.dumps(document).replace('"N"', number).encode()

    gateway, message = caller.gateway, with_data({"n": "N"})
    refused = await gateway.post(gateway.base(grpc_agent) + "/message:send", body({"message": message}))
    assert (refused.status, refused.reason, grpc_agent.calls) == (400, "invalid_request", [])
    assert "message.parts[0].data.n is a number" in refused.message
    agent.answer = lambda seen: web.Response(body=body(rpc_result({"message": message})))
    failed = await caller.send(agent)
    assert (failed.reason, "message.parts[0].data.n is a number" in failed.text) == ("agent_invalid_response", True)


async def test_nan_fails_the_call_and_blames_its_sender(caller, grpc_agent):
    message = a2a_pb2.Message(message_id="m", role="ROLE_USER", parts=[{"data": {"number_value": float("nan")}}])
    refused = await caller.call(
        grpc_agent, "SendMessage", a2a_pb2.SendMessageRequest(message=message).SerializeToString()
    )
    assert (refused.code, "holds nan" in refused.text, grpc_agent.calls) == ("INVALID_ARGUMENT", True, [])
    grpc_agent.answer = a2a_pb2.SendMessageResponse(message=message).SerializeToString()
    assert (await caller.gateway.send(grpc_agent)).reason == "agent_invalid_response"


async def test_unknown_fields_are_reported(caller, grpc_agent):
    request = json_format.ParseDict({"message": MESSAGE}, a2a_pb2.SendMessageRequest()).SerializeToString()
    outcome = await caller.call(grpc_agent, "SendMessage", request + b"\xf8\x07\x01")
    assert (outcome.result, "SendMessageRequest" in outcome.trailers["a2a-gateway-dropped"]) == (REPLY, True)
    reply = await caller.gateway.send(grpc_agent, MESSAGE | {"mood": "good"})
    assert (reply.headers["A2A-Gateway-Dropped"], grpc_agent.calls[1].json) == ("Message.mood", {"message": MESSAGE})


@pytest.mark.parametrize(("encoding", "on_the_wire"), [("single", "aGk="), ("double", "YUdrPQ==")])
async def test_file_bytes_of_03_are_encoded_as_the_agent_needs(make_caller, make_grpc_agent, encoding, on_the_wire):
    agent, caller = await make_grpc_agent(G3), await make_caller(agents={"127.0.0.1": {"rest03_bytes": encoding}})
    content = [{"file": {"fileWithBytes": on_the_wire}}]
    agent.answer = {"message": {"messageId": "r", "role": "ROLE_AGENT", "content": content}}
    outcome = await caller.send(agent, MESSAGE | {"parts": [{"raw": "aGk="}]})
    assert (agent.calls[0].json["message"]["content"], outcome.result["message"]["parts"]) == (
        content,
        [{"raw": "aGk="}],
    )
