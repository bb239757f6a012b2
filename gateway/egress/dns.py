"""Host names to addresses, through the system's resolver."""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor

from cachetools import TTLCache

from gateway.egress.errors import EgressError, Fault
from gateway.egress.flights import Flights
from gateway.protocol.urls import IpAddress, ip_of

Lookup = Callable[[str], Awaitable[list[str]]]
"""Raises OSError when there is no answer."""

_REMEMBER_SECONDS = 5
# The event loop's own pool has four threads, which four names with a silent name server would fill.
_THREADS = 32


class Dns:
    def __init__(self, lookup: Lookup | None = None) -> None:
        self._lookup = lookup or self._ask_system
        self._flights = Flights()
        self._answers: TTLCache[str, list[IpAddress]] = TTLCache(4096, _REMEMBER_SECONDS)
        self._threads = ThreadPoolExecutor(_THREADS, "dns")

    async def addresses(self, host: str, timeout_seconds: float) -> list[IpAddress]:
        if ip := ip_of(host):
            return [ip]
        if remembered := self._answers.get(host):
            return remembered
        answer = await self._flights.join(host, lambda: self._ask(host, timeout_seconds))
        if isinstance(answer, str):
            raise EgressError(Fault.DNS, f"has no address: {answer}", "Check the spelling of the host, and its DNS.")
        return answer

    async def close(self) -> None:
        await self._flights.close()
        self._threads.shutdown(wait=False, cancel_futures=True)

    async def _ask(self, host: str, timeout_seconds: float) -> list[IpAddress] | str:
        try:
            async with asyncio.timeout(timeout_seconds):
                found = await self._lookup(host)
        except TimeoutError:
            return f"DNS gave no answer in {timeout_seconds:g} s"
        except OSError as error:
            return error.strerror or "the look-up failed"
        self._answers[host] = addresses = [ip for text in dict.fromkeys(found) if (ip := ip_of(text))]
        return addresses or "DNS lists none"

    async def _ask_system(self, host: str) -> list[str]:
        loop = asyncio.get_running_loop()
        found = await loop.run_in_executor(self._threads, socket.getaddrinfo, host, None, 0, socket.SOCK_STREAM)
        return [str(entry[4][0]) for entry in found]
