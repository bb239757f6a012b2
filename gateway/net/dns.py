"""Resolves host names through the system's resolver.

getaddrinfo blocks and cannot be cancelled, so a name whose name server is silent holds a thread until the resolver
gives up. Each name therefore gets a small thread of its own, and some threads are reserved for names that have
resolved before. While the resolver fails, the last answer is served stale (RFC 8767).
"""

import asyncio
import encodings.idna  # noqa: F401 - getaddrinfo would import it on first use, when no descriptor may be free
import errno
import socket
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import AsyncExitStack
from dataclasses import dataclass

from cachetools import TTLCache

from gateway.net.errors import EgressError, Fault
from gateway.protocol.errors import GatewayError, Reason
from gateway.protocol.urls import IpAddress, ip_of
from gateway.runtime.single_flight import SingleFlight

Lookup = Callable[[str], Awaitable[list[str]]]
"""Raises OSError when there is no answer."""

_REMEMBER_SECONDS = 5
_MAX_STALE_SECONDS = 3600
_MAX_ANSWERS = 4096
# A call waits this long for an expired answer to be refreshed. After one such timeout, calls skip the wait for a time.
_REFRESH_WAIT_SECONDS = 0.5
_NO_WAIT_SECONDS = 30
# All the stacks together take 144 MiB of address space, which is what 18 stacks of the usual size take.
_MAX_LOOKUPS = 576
_MAX_NEW_NAME_LOOKUPS = 512
_STACK_BYTES = 256 << 10

_NO_SUCH_NAME = (socket.EAI_NONAME, getattr(socket, "EAI_NODATA", socket.EAI_NONAME))
_OUT_OF_RESOURCES = (errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM)


@dataclass(slots=True)
class _Answer:
    addresses: list[IpAddress]
    fresh_until: float
    no_wait_until: float = 0.0


class Dns:
    def __init__(self, lookup: Lookup | None = None, clock: Callable[[], float] = time.monotonic) -> None:
        self._lookup, self._clock = lookup or _ask_system, clock
        self._flights = SingleFlight()
        self._answers: TTLCache[str, _Answer] = TTLCache(_MAX_ANSWERS, _MAX_STALE_SECONDS, clock)
        self._slots = asyncio.Semaphore(_MAX_LOOKUPS)
        self._new_name_slots = asyncio.Semaphore(_MAX_NEW_NAME_LOOKUPS)
        self._running: set[str] = set()

    async def addresses(self, host: str, timeout_seconds: float) -> list[IpAddress]:
        """Raises EgressError, or the GatewayError `overloaded` if the gateway has no resources for a look-up."""
        if ip := ip_of(host):
            return [ip]
        known = self._answers.get(host)
        if known and self._clock() < known.fresh_until:
            return known.addresses
        # The look-up outlives those who wait for it, so a name holds one thread and a late answer is not lost.
        lookup = self._flights.start(host, lambda: self._resolve(host, timeout_seconds))
        if known and self._clock() < known.no_wait_until:
            return known.addresses
        await asyncio.wait([lookup], timeout=min(timeout_seconds, _REFRESH_WAIT_SECONDS) if known else timeout_seconds)
        if known and not lookup.done():
            known.no_wait_until = self._clock() + _NO_WAIT_SECONDS
        if answer := self._answers.get(host):
            return answer.addresses
        if lookup.done():
            failure = lookup.result()
        else:
            failure = _no_answer(timeout_seconds) if host in self._running else _too_many_lookups()
        if isinstance(failure, GatewayError):
            raise failure.without_traceback()
        raise EgressError(Fault.DNS, f"has no address: {failure}", "Check the spelling of the host, and its DNS.")

    async def close(self) -> None:
        await self._flights.close()

    async def _resolve(self, host: str, timeout_seconds: float) -> str:
        """Update the host's cached answer. Returns why the look-up failed, or an empty string."""
        try:
            found = await self._lookup_in_slot(host, timeout_seconds)
        except TimeoutError:
            return _no_answer(timeout_seconds)
        except OSError as error:
            if _is_out_of_resources(error):
                detail = "The gateway has no file descriptor, thread or memory left for a DNS look-up."
                raise _overloaded(detail, "Raise its ulimit -n, or its limit on threads or memory.") from error
            if isinstance(error, socket.gaierror) and error.errno in _NO_SUCH_NAME:
                self._answers.pop(host, None)
            return error.strerror or "the look-up failed"
        if addresses := [ip for text in dict.fromkeys(found) if (ip := ip_of(text))]:
            self._answers[host] = _Answer(addresses, self._clock() + _REMEMBER_SECONDS)
            return ""
        self._answers.pop(host, None)
        return "DNS lists none"

    async def _lookup_in_slot(self, host: str, queue_seconds: float) -> list[str]:
        async with AsyncExitStack() as held:
            try:
                async with asyncio.timeout(queue_seconds):
                    if host not in self._answers:
                        await held.enter_async_context(self._new_name_slots)
                    await held.enter_async_context(self._slots)
            except TimeoutError:
                raise _too_many_lookups() from None
            self._running.add(host)
            held.callback(self._running.remove, host)
            return await self._lookup(host)


def _no_answer(timeout_seconds: float) -> str:
    return f"DNS gave no answer in {timeout_seconds:g} s"


def _overloaded(detail: str, hint: str) -> GatewayError:
    return GatewayError(Reason.OVERLOADED, detail, hint, retry_after=1, transient=True)


def _too_many_lookups() -> GatewayError:
    return _overloaded("Too many DNS look-ups are waiting for an answer.", "Check the gateway's name servers.")


def _is_out_of_resources(error: OSError) -> bool:
    return error.errno == socket.EAI_MEMORY if isinstance(error, socket.gaierror) else error.errno in _OUT_OF_RESOURCES


async def _ask_system(host: str) -> list[str]:
    """The thread is a daemon, unlike those of an executor, so the process does not wait for it to exit."""
    result: Future[list[str]] = Future()

    def run() -> None:
        if result.set_running_or_notify_cancel():
            try:
                result.set_result(_getaddrinfo(host))
            except Exception as error:
                result.set_exception(error)

    usual_stack_bytes = threading.stack_size(_STACK_BYTES)
    try:
        threading.Thread(target=run, name="dns", daemon=True).start()
    except RuntimeError as error:
        raise OSError(errno.ENOMEM, str(error)) from error
    finally:
        threading.stack_size(usual_stack_bytes)
    return await asyncio.wrap_future(result)


def _getaddrinfo(host: str) -> list[str]:
    try:
        return [str(entry[4][0]) for entry in socket.getaddrinfo(host, None, 0, socket.SOCK_STREAM)]
    except socket.gaierror:
        # glibc can report "no such name" when it had no descriptor to ask with. This raises EMFILE in that case.
        socket.socket(socket.AF_INET, socket.SOCK_DGRAM).close()
        raise
