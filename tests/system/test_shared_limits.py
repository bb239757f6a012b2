"""Replicas that share a real Valkey enforce one limit, and carry on alone while it is away."""

import signal

import pytest

from tests.system.programs import SEND, fetch, free_ports, program

LIMIT = 6
PASSWORD = "store-password-41d8"
STORE_UP = "a2a_gateway_rate_limit_store_up"
CALLERS = {name: {"key": f"{name}-key-0123456789", "rate_limit": f"{LIMIT}/hour"} for name in ("one", "two", "three")}


@pytest.fixture
def store_port():
    return free_ports(1)[0]


@pytest.fixture
def start_store(spawn, store_port, tmp_path):
    options = ("--bind", "127.0.0.1", "--port", str(store_port), "--save", "", "--requirepass", PASSWORD)
    return lambda: spawn(program("valkey-server"), *options, cwd=tmp_path, port=store_port)


@pytest.fixture
def start_replicas(start_gateway, store_port):
    def start_replicas(scheme="valkey"):
        config = {"rate_limit_store": f"{scheme}://:{PASSWORD}@127.0.0.1:{store_port}", "callers": CALLERS}
        return [start_gateway("--demo", config=config) for _ in range(2)]

    return start_replicas


def call(replica, caller):
    return fetch(f"{replica.url}/agents/demo/", SEND, {"A2A-Gateway-Key": CALLERS[caller]["key"]})


def granted(replicas, caller):
    """How many calls get through when each replica in turn is asked for more than the limit."""
    replies = [call(replica, caller) for _ in range(LIMIT + 2) for replica in replicas]
    refused = [reply for reply in replies if "result" not in reply.json()]
    assert {(reply.status, reply.headers["A2A-Gateway-Error"]) for reply in refused} == {(429, "rate_limited")}
    assert all(int(reply.headers["Retry-After"]) > 0 for reply in refused)
    return len(replies) - len(refused)


def wait_for_store(replicas):
    for replica in replicas:
        replica.process.wait_until(lambda replica=replica: call(replica, "one") and replica.metric(STORE_UP) == 1)


@pytest.mark.parametrize("scheme", ["valkey", "redis"])
def test_two_replicas_enforce_one_limit_for_each_caller(start_store, start_replicas, scheme):
    start_store()
    replicas = start_replicas(scheme)
    assert granted(replicas, "one") == LIMIT
    assert granted(replicas, "two") == LIMIT
    assert [replica.metric(STORE_UP) for replica in replicas] == [1, 1]


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=["dies", "hangs"])
def test_each_replica_limits_alone_until_the_store_is_back(start_store, start_replicas, fault):
    store = start_store()
    replicas = start_replicas()
    assert granted(replicas, "one") == LIMIT

    store.popen.send_signal(fault)
    assert granted(replicas, "two") == 2 * LIMIT
    for replica in replicas:
        assert replica.metric(STORE_UP) == 0
        assert fetch(f"{replica.url}/readyz").status == 200

    store.kill()
    start_store()
    wait_for_store(replicas)
    assert granted(replicas, "three") == LIMIT
    for replica in replicas:
        assert PASSWORD not in replica.process.log + fetch(replica.metrics_url).text


def test_replicas_start_without_their_store_and_join_it_later(start_store, start_replicas):
    replicas = start_replicas()
    assert granted(replicas, "one") == 2 * LIMIT
    start_store()
    wait_for_store(replicas)
    assert granted(replicas, "two") == LIMIT
