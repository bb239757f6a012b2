"""A deadline that is cheap to move."""

import asyncio
from collections.abc import Callable
from math import inf


class Deadline:
    """Postponing the deadline touches no timer. The timer fires early, finds the new time, and is set again."""

    __slots__ = ("_armed_for", "_callback", "_loop", "_timer", "_when")

    def __init__(self, callback: Callable[[], None]) -> None:
        self._callback: Callable[[], None] | None = callback
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None
        self._when = self._armed_for = inf

    def set(self, seconds: float) -> None:
        self._when = self._loop.time() + seconds
        if self._when < self._armed_for:
            self._arm()

    def clear(self) -> float:
        """Unset the deadline, and return the seconds that were left."""
        when, self._when = self._when, inf
        return when - self._loop.time()

    def close(self) -> None:
        self._callback, self._armed_for = None, -inf
        if self._timer:
            self._timer.cancel()

    def _arm(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._armed_for = self._when
        self._timer = self._loop.call_at(self._when, self._on_timer)

    def _on_timer(self) -> None:
        due, self._armed_for, self._timer = self._when <= self._armed_for, inf, None
        if due and self._callback:
            self._callback()
        elif self._when < inf:
            self._arm()
