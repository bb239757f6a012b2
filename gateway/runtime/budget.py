"""The memory budget: one limit on the total size of the bodies that are held at once.

A request that does not fit is refused, since the agent has not seen it yet. An answer is never refused: while there is
no room, its connection is not read. Answers that all wait for each other would never end, so one of them may
overdraw the budget until it has been passed on. A few parties can do so at once, each with one answer, so that a slow
party does not hold up the others. A party is a caller or, if only one caller is known, an agent.
"""

import asyncio
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from typing import Self

from gateway.protocol.errors import GatewayError, Reason
from gateway.runtime.pacer import Pacer
from gateway.runtime.quota import Quota

# A call that holds more than this cannot take the last eighth of the budget, which is kept for small calls.
# The answers of small calls can wait, so they leave half of that eighth to new requests.
_SMALL_CALL_BYTES = 1 << 20
_MAX_OVERDRAFTS = 3
_WAKE_INTERVAL_SECONDS = 0.01
# An overdraft that grows by less than this in this time has stalled.
_STALL_BYTES, _STALL_SECONDS = 1 << 16, 1


class Budget:
    def __init__(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self.callers = 1
        """The number of callers that share the budget."""
        self.quota, self.pacer = Quota(), Pacer()
        self.overdrafts: dict[Lease, _Overdraft] = {}
        self._waiting: dict[asyncio.Future[None], Lease] = {}
        self._wake_timer: asyncio.TimerHandle | None = None

    @property
    def used_bytes(self) -> int:
        return self.quota.used

    def fits(self, lease: "Lease", size: int, can_wait: bool = False) -> bool:
        limit = self.max_bytes
        if self.overdrafts:
            # An overdraft comes on top of the limit, or it would use up the room that is kept for small calls.
            limit += sum(overdraft.size for overdraft in self.overdrafts.values())
        if lease.held_bytes + size > _SMALL_CALL_BYTES:
            limit -= self.max_bytes // 8
        elif can_wait:
            limit -= self.max_bytes // 16
        return self.quota.admits(lease.caller, size, limit, self.callers)

    async def wait_for_room(self, lease: "Lease") -> None:
        loop = asyncio.get_running_loop()
        self._waiting[room := loop.create_future()] = lease
        self._wake_timer = self._wake_timer or loop.call_later(_WAKE_INTERVAL_SECONDS, self._wake_waiters)
        try:
            await room
        finally:
            del self._waiting[room]

    def _wake_waiters(self) -> None:
        """Wake the oldest answers that there is room for, and let one of the others overdraw."""
        loop = asyncio.get_running_loop()
        self.overdrafts = {
            lease: each for lease, each in self.overdrafts.items() if not each.has_ended(self, loop.time())
        }
        still_waiting, full, promised_bytes = [], set(), 0
        for room, lease in self._waiting.items():
            if room.done():
                continue
            kind = (lease.caller, lease.held_bytes > _SMALL_CALL_BYTES)
            if kind not in full and self.fits(lease, promised_bytes + 1, can_wait=True):
                promised_bytes += _SMALL_CALL_BYTES // 4
                room.set_result(None)
            else:
                full.add(kind)
                still_waiting.append(room)
        parties = set(map(self._party, self.overdrafts))
        eligible = [room for room in still_waiting if self._party(self._waiting[room]) not in parties]
        if eligible and len(parties) < _MAX_OVERDRAFTS:
            room = min(eligible, key=lambda room: self.quota.held_by(self._waiting[room].caller))
            self.overdrafts[self._waiting[room]] = _Overdraft(self._waiting[room], loop.time())
            room.set_result(None)
        self._wake_timer = loop.call_later(_WAKE_INTERVAL_SECONDS, self._wake_waiters) if still_waiting else None

    def _party(self, lease: "Lease") -> str:
        return lease.caller if self.callers > 1 else lease.agent


class _Overdraft:
    """One call's permission to read its answer although the budget is used up."""

    def __init__(self, lease: "Lease", now: float) -> None:
        self.lease, self._start_bytes = lease, lease.held_bytes
        self._checked_at, self._checked_size = now, 0

    @property
    def size(self) -> int:
        return max(0, self.lease.held_bytes - self._start_bytes)

    def has_ended(self, budget: Budget, now: float) -> bool:
        """An overdraft ends when its bytes are returned, or when it has stalled and the budget can absorb it."""
        if self.lease.held_bytes < self._start_bytes:
            return True
        if now < self._checked_at + _STALL_SECONDS:
            return False
        stalled = self.size - self._checked_size < _STALL_BYTES
        self._checked_at, self._checked_size = now, self.size
        return stalled and (self.size < _STALL_BYTES or budget.used_bytes <= budget.max_bytes * 15 // 16)


class Lease:
    """The bytes that one call holds. Whatever holds a body charges it here, and `release` returns all that is left."""

    __slots__ = ("_budget", "agent", "caller", "held_bytes")

    def __init__(self, budget: Budget, caller: str = "", agent: str = "") -> None:
        self._budget, self.caller, self.agent, self.held_bytes = budget, caller, agent, 0

    # No rule applies while less than a quarter of the budget is used, so most calls skip `fits`.

    def reserve(self, size: int) -> None:
        """Charge bytes that can still be refused. Raises `overloaded`."""
        budget = self._budget
        if budget.quota.used + size > budget.max_bytes // 4 and not budget.fits(self, size):
            raise _exhausted(budget, self.caller)
        self.held_bytes += size
        budget.quota.add(self.caller, size)

    def charge(self, size: int) -> None:
        """Charge bytes that are already here, whether or not they fit. A negative size returns bytes."""
        self.held_bytes += size
        self._budget.quota.add(self.caller, size)

    @contextmanager
    def holding(self, size: int) -> Iterator[None]:
        """Charge bytes that are already here until the block ends."""
        self.charge(size)
        try:
            yield
        finally:
            self.charge(-size)

    def has_room(self) -> bool:
        budget = self._budget
        return budget.quota.used < budget.max_bytes // 4 or budget.fits(self, 1, True) or self in budget.overdrafts

    def wait_for_room(self) -> Awaitable[None]:
        return self._budget.wait_for_room(self)

    def wait_to_parse(self, size: int) -> Awaitable[None]:
        return self._budget.pacer.turn(self.caller, size)

    def release(self) -> None:
        budget = self._budget
        budget.quota.add(self.caller, -self.held_bytes)
        self.held_bytes = 0
        if budget.overdrafts:
            budget.overdrafts.pop(self, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()


class FailFastLease(Lease):
    """A lease for a request of the gateway's own, such as a card fetch. It raises instead of waiting for room."""

    __slots__ = ("_free_bytes",)

    def __init__(self, budget: Budget, free_bytes: int = 0) -> None:
        """The first `free_bytes` are never refused."""
        super().__init__(budget)
        self._free_bytes = free_bytes

    def charge(self, size: int) -> None:
        if size > 0 and self.held_bytes + size > self._free_bytes:
            self.reserve(size)
        else:
            super().charge(size)

    def has_room(self) -> bool:
        return True


def _exhausted(budget: Budget, caller: str) -> GatewayError:
    detail = f"The gateway has no room within its limit of {budget.max_bytes} bytes of bodies"
    if caller and budget.callers > 1:
        detail += f", or within the share of the caller {caller}"
    hint = "Try again shortly, or raise limits.max_buffered_bytes."
    return GatewayError(Reason.OVERLOADED, detail + ".", hint, retry_after=1, transient=True)
