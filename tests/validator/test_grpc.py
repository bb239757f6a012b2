"""Cards with gRPC interfaces: their addresses, the probe, and grades with and without the extra."""

import json

import pytest
from a2a.types import a2a_pb2

from gateway.net.grpc_library import grpc
from gateway.protocol.bindings import grpc as binding
from tests.support import closed_port
from tests.validator.cards import INTERFACE, card_10, changed, codes, graded

GET_10, GET_03 = "/lf.a2a.v1.A2AService/GetTask", "/a2a.v1.A2AService/GetTask"


def over_grpc(address, version="1.0"):
    return {"url": address, "protocolBinding": "GRPC", "protocolVersion": version}


@pytest.fixture
def remove_extra(monkeypatch):
    return lambda: monkeypatch.setattr(binding, "is_installed", lambda: False)


class GrpcAgent(grpc.GenericRpcHandler):
    """It serves one method, which fails with `status`, and notes every method that is called."""

    def __init__(self):
        self.method, self.status, self.called = GET_10, grpc.StatusCode.NOT_FOUND, []

    def service(self, details):
        self.called.append(details.method)
        return grpc.unary_unary_rpc_method_handler(self._fail) if details.method == self.method else None

    async def _fail(self, request, context):
        self.request = request
        await context.abort(self.status, "Task not found" if self.status is grpc.StatusCode.NOT_FOUND else "No")


@pytest.fixture
async def grpc_agent(flawless, authority):
    """An agent over TLS, which is the only interface in the card of `flawless`."""
    agent, certificate = GrpcAgent(), authority[2].issue_cert("127.0.0.1")
    pair = certificate.private_key_pem.bytes(), certificate.cert_chain_pems[0].bytes()
    server = grpc.aio.server(handlers=[agent])
    agent.address = f"127.0.0.1:{server.add_secure_port('127.0.0.1:0', grpc.ssl_server_credentials([pair]))}"
    flawless.card = card_10(over_grpc(agent.address))
    await server.start()
    yield agent
    await server.stop(None)


@pytest.mark.parametrize("address", ["example.com:443", "example.com", "dns:///example.com:50051", "[2001:db8::1]:1"])
def test_address_that_grpc_reads_has_no_issue(address):
    report = graded(card_10(over_grpc(address)))
    assert (report["issues"], report["clients"]["1.0"]["usable"]) == ([], True)
    assert report["route"] == {"endpoint": address, "dialect": "grpc-1.0", "certain": True}


@pytest.mark.parametrize(
    ("address", "advised"),
    [
        ("http://example.com:50051", "example.com:50051"),
        ("http://example.com", "example.com:80"),
        ("https://example.com/a2a/grpc", "example.com:443"),
        ("grpc://example.com:50051", "example.com:50051"),
        ("grpcs://[2001:db8::1]", "[2001:db8::1]:443"),
        ("example.com:50051/a2a", "example.com:50051"),
    ],
)
def test_url_is_usable_by_the_gateway_and_its_owner_is_told_the_host_and_port(address, advised):
    report = graded(card_10(over_grpc(address)))
    assert (codes(report), report["route"]["dialect"]) == (["grpc_address_is_url"], "grpc-1.0")
    assert f'"{advised}"' in report["issues"][0]["problem"]
    assert report["clients"]["1.0"]["invalid"] == ["supportedInterfaces[0].url"]


@pytest.mark.parametrize(
    "address", ["0.0.0.0:50051", "[::]:50051", "/grpc", "unix:///run/a", "unix:/run/a", "${HOST}:1", "a.example:x", 7]
)
def test_address_that_cannot_be_called_is_an_error(address):
    report = graded(card_10(over_grpc(address)))
    assert (codes(report), report["route"]["reason"]) == (["invalid_endpoint"], "invalid_endpoint")


@pytest.mark.parametrize("scheme", ["", "grpc://"])
def test_password_in_an_address_is_not_shown(scheme):
    assert "hunter2" not in json.dumps(graded(card_10(over_grpc(f"{scheme}me:hunter2@example.com:443"))))


@pytest.mark.parametrize(
    ("interfaces", "expected"),
    [
        ([over_grpc("example.com:443")], []),
        ([over_grpc("http://example.com:1")], ["grpc_address_is_url"]),
        ([over_grpc("0.0.0.0:1")], ["invalid_endpoint"]),
        ([over_grpc("example.com:443", "2.0")], ["unsupported_version"]),
        ([over_grpc("0.0.0.0:1"), INTERFACE], ["interface_unusable"]),
        ([over_grpc("example.com:443"), changed(INTERFACE, url="https://0.0.0.0/")], ["interface_unusable"]),
        ([over_grpc("example.com:443"), changed(INTERFACE, protocolVersion="2.0")], ["interface_unusable"]),
    ],
)
def test_grade_is_the_same_without_the_extra(remove_extra, interfaces, expected):
    with_extra = graded(card_10(*interfaces))
    remove_extra()
    without = graded(card_10(*interfaces))
    assert codes(with_extra) == expected
    assert without | {"route": None} == with_extra | {"route": None}


async def test_probe_asks_for_a_task_over_grpc(validate, flawless, grpc_agent):
    report = await validate(flawless)
    assert (report["score"], report["probe"]) == (100, [{"endpoint": grpc_agent.address, "outcome": "a2a"}])
    assert report["route"] == {"endpoint": grpc_agent.address, "dialect": "grpc-1.0", "certain": True}
    assert grpc_agent.called == [GET_10]
    assert a2a_pb2.GetTaskRequest.FromString(grpc_agent.request).id


@pytest.mark.parametrize(
    ("method", "status", "outcome", "route"),
    [
        (GET_03, "NOT_FOUND", "other_version", "grpc-0.3"),
        (GET_10, "UNAUTHENTICATED", "needs_credentials", "grpc-1.0"),
        (GET_10, "INTERNAL", "open", "grpc-1.0"),
        ("/other.Service/Get", "NOT_FOUND", "not_a2a", "endpoint_not_a2a"),
    ],
)
async def test_what_the_probe_finds_is_reported_and_costs_no_points(
    validate, flawless, grpc_agent, method, status, outcome, route
):
    grpc_agent.method, grpc_agent.status = method, grpc.StatusCode[status]
    report = await validate(flawless)
    assert (report["score"], report["probe"][0]["outcome"]) == (100, outcome)
    assert route in report["route"].values()


async def test_closed_port_is_the_reason_in_the_route(validate, flawless):
    flawless.card = card_10(over_grpc(f"127.0.0.1:{closed_port()}"))
    report = await validate(flawless)
    assert (report["route"]["reason"], report["clients"]["1.0"]["usable"]) == ("endpoint_not_a2a", False)
    assert "refused" in report["route"]["message"]


async def test_without_the_extra_the_card_is_graded_and_not_probed(validate, flawless, grpc_agent, remove_extra):
    remove_extra()
    report = await validate(flawless)
    assert (report["score"], report["probe"], report["route"]["reason"]) == (100, None, "unsupported_binding")
    assert grpc_agent.called == []


async def test_resolution_and_status_page_show_the_version_that_the_probe_found(make_validator, flawless, grpc_agent):
    grpc_agent.method, flawless.card = GET_03, card_10(over_grpc(grpc_agent.address, None))
    gateway = await make_validator()
    resolution = (await gateway.get(f"/agents/{flawless.name}/resolution")).json
    assert (resolution["endpoint"], resolution["dialect"]) == (grpc_agent.address, "grpc-0.3")
    await gateway.card(flawless)
    assert b">grpc-0.3<" in (await gateway.get("/")).body
