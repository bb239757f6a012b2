"""Spreads the parsing of large bodies over iterations of the event loop, so that other work runs between them."""

import asyncio
import time
from collections import deque

PACED_BYTES = 1 << 14
"""A body of up to this size is parsed at once. A larger one waits for its turn."""

_SLICE_BYTES = 1 << 18
_LONG_SLICE_SECONDS = 0.02


class Pacer:
    """Limits the bytes that are parsed in one iteration, and serves the waiting callers round-robin."""

    def __init__(self) -> None:
        self._waiting: dict[str, deque[tuple[int, asyncio.Future[None]]]] = {}
        self._spent_bytes = 0

    async def turn(self, caller: str, size: int) -> None:
        """Await this just before parsing `size` bytes."""
        if self._waiting or not self._fits(size):
            turn = asyncio.get_running_loop().create_future()
            self._waiting.setdefault(caller, deque()).append((size, turn))
            await turn
            return
        if not self._spent_bytes:
            asyncio.get_running_loop().call_soon(self._end_slice, time.perf_counter())
        self._spent_bytes += size

    def _fits(self, size: int) -> bool:
        return not self._spent_bytes or self._spent_bytes + size <= _SLICE_BYTES

    def _end_slice(self, started: float) -> None:
        seconds = time.perf_counter() - started
        if seconds < _LONG_SLICE_SECONDS:
            self._start_slice()
        else:
            # A call needs several iterations, so this pause keeps a huge body from delaying each of them.
            asyncio.get_running_loop().call_later(seconds / 4, self._start_slice)

    def _start_slice(self) -> None:
        self._spent_bytes = 0
        while self._waiting:
            caller, queue = next(iter(self._waiting.items()))
            if not self._fits(queue[0][0]):
                break
            size, turn = queue.popleft()
            del self._waiting[caller]
            if queue:
                self._waiting[caller] = queue
            if not turn.cancelled():
                self._spent_bytes += size
                turn.set_result(None)
        if self._spent_bytes:
            asyncio.get_running_loop().call_soon(self._end_slice, time.perf_counter())
