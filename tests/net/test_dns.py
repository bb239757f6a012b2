"""Look-ups against a scripted getaddrinfo. No name server is asked."""

import asyncio
import errno
import socket
import subprocess
import sys
import threading
from ipaddress import ip_address

import pytest

from gateway.net import dns
from gateway.net.dns import Dns
from gateway.net.errors import EgressError
from gateway.protocol.errors import GatewayError
from tests.net.descriptors import no_descriptors
from tests.support import Clock

OLD, NEW = ip_address("10.0.0.1"), ip_address("10.0.0.2")
NO_SUCH_NAME = socket.gaierror(socket.EAI_NONAME, "Name or service not known")
TRY_AGAIN = socket.gaierror(socket.EAI_AGAIN, "Temporary failure in name resolution")


class NameServer:
    """A name that is not in `zone` gets no answer until `speaks` is set."""

    def __init__(self):
        self.zone, self.asked, self.speaks = {"a.test": OLD}, [], threading.Event()

    def getaddrinfo(self, host, *_):
        self.asked.append(host)
        if host not in self.zone:
            self.speaks.wait()
        answer = self.zone.get(host, TRY_AGAIN)
        if isinstance(answer, Exception):
            raise answer
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (str(answer), 0))]


@pytest.fixture
def server(monkeypatch):
    server = NameServer()
    monkeypatch.setattr(socket, "getaddrinfo", server.getaddrinfo)
    yield server
    server.speaks.set()


@pytest.fixture
async def resolver(server, monkeypatch):
    """Its answers expire at once."""
    monkeypatch.setattr(dns, "_REMEMBER_SECONDS", 0)
    resolver = Dns()
    yield resolver
    await resolver.close()


async def ask_silent_names(resolver, count):
    asking = (resolver.addresses(f"silent{number}.test", 0.5) for number in range(count))
    return await asyncio.gather(*asking, return_exceptions=True)


async def test_hundreds_of_silent_names_do_not_fail_a_new_name(resolver):
    await ask_silent_names(resolver, 400)
    assert await resolver.addresses("a.test", 5) == [OLD]


async def test_known_name_is_still_looked_up_when_silent_names_hold_all_the_threads_they_may(resolver, server):
    await resolver.addresses("a.test", 5)
    failures = await ask_silent_names(resolver, 700)
    server.zone["a.test"] = NEW
    assert await resolver.addresses("a.test", 5) == [NEW]
    assert len(server.asked) <= 2 + 512
    assert str(failures[-1]).startswith("overloaded: ")


async def test_silent_name_holds_one_thread_and_its_late_answer_is_used(resolver, server):
    for _ in range(3):
        with pytest.raises(EgressError, match="DNS gave no answer"):
            await resolver.addresses("late.test", 0.01)
    server.zone["late.test"] = NEW
    server.speaks.set()
    assert await resolver.addresses("late.test", 5) == [NEW]
    assert server.asked == ["late.test"]


async def test_only_the_first_call_waits_for_a_silent_resolver_before_using_the_stale_answer(resolver, server):
    await resolver.addresses("a.test", 5)
    server.zone.clear()
    assert await resolver.addresses("a.test", 5) == [OLD]
    second = asyncio.create_task(resolver.addresses("a.test", 5))
    await asyncio.sleep(0)
    assert second.result() == [OLD]


@pytest.mark.parametrize("failure", [TRY_AGAIN, OSError(errno.EMFILE, "Too many open files")])
async def test_stale_answer_covers_a_failure_and_the_next_answer_replaces_it_at_once(resolver, server, failure):
    await resolver.addresses("a.test", 5)
    server.zone["a.test"] = failure
    assert await resolver.addresses("a.test", 5) == [OLD]
    server.zone["a.test"] = NEW
    assert await resolver.addresses("a.test", 5) == [NEW]


async def test_no_such_name_ends_the_stale_answer(resolver, server):
    await resolver.addresses("a.test", 5)
    for failure in (NO_SUCH_NAME, TRY_AGAIN):
        server.zone["a.test"] = failure
        with pytest.raises(EgressError, match=failure.strerror):
            await resolver.addresses("a.test", 5)


async def test_stale_answer_lasts_an_hour(server):
    resolver = Dns(clock=(clock := Clock()))
    await resolver.addresses("a.test", 5)
    server.zone["a.test"] = TRY_AGAIN
    clock.advance(3599)
    assert await resolver.addresses("a.test", 5) == [OLD]
    clock.advance(2)
    with pytest.raises(EgressError, match="Temporary failure"):
        await resolver.addresses("a.test", 5)


async def test_lack_of_descriptors_is_not_blamed_on_the_name(resolver, server):
    await resolver.addresses("a.test", 5)
    server.zone = {"a.test": NO_SUCH_NAME, "b.test": NO_SUCH_NAME}  # glibc can say this when it cannot open a file
    with no_descriptors():
        assert await resolver.addresses("a.test", 5) == [OLD]
        with pytest.raises(GatewayError, match=r"^overloaded: "):
            await resolver.addresses("b.test", 5)


async def test_lack_of_descriptors_is_not_cached_as_a_miss(agent, make_gateway):
    class Hosts(dict):
        def get(self, host, default):
            if not self:
                raise OSError(errno.EMFILE, "Too many open files")
            return self[host]

    gateway, name = await make_gateway(hosts := Hosts()), f"a.test:{agent.port}"
    assert (await gateway.send(name)).reason == "overloaded"
    hosts["a.test"] = ["127.0.0.1"]
    agent.card["supportedInterfaces"][0]["url"] = f"http://{name}/a2a"
    assert (await gateway.card(name)).status == 200


async def test_thread_that_cannot_start_is_overload(resolver, monkeypatch):
    def start(thread):
        raise RuntimeError("can't start new thread")

    with monkeypatch.context() as patch, pytest.raises(GatewayError, match=r"^overloaded: "):
        patch.setattr(threading.Thread, "start", start)
        await resolver.addresses("a.test", 5)


STUCK_LOOK_UPS = """
import asyncio, ctypes, resource, socket, threading
from gateway.net.dns import Dns

def address_space_mib():
    with open("/proc/self/statm") as statm:
        return int(statm.read().split()[0]) * resource.getpagesize() >> 20

async def main():
    resolver, before = Dns(), address_space_mib()
    await asyncio.gather(*(resolver.addresses(f"n{n}.test", 1) for n in range(1000)), return_exceptions=True)
    print(address_space_mib() - before)
    await resolver.close()

socket.getaddrinfo = lambda *_: threading.Event().wait()
ctypes.CDLL(None).mallopt(-8, 1)  # one malloc arena, as in the gateway's process
asyncio.run(main())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
def test_stuck_look_ups_take_little_address_space_and_do_not_hold_up_the_exit():
    done = subprocess.run([sys.executable, "-c", STUCK_LOOK_UPS], capture_output=True, timeout=20, check=True)
    assert int(done.stdout) < 180 and not done.stderr
