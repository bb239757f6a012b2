"""Fair sharing of one limit, such as that on calls or on bytes, among callers."""

import time
from collections import defaultdict

_CONTENDING_SECONDS = 10


class Quota:
    """Tracks each caller's use of a resource. Nothing is revoked: a caller over its share is refused more."""

    __slots__ = ("_by_caller", "_refused_at", "used")

    def __init__(self) -> None:
        self.used = 0
        self._by_caller: defaultdict[str, int] = defaultdict(int)
        self._refused_at: dict[str, float] = {}

    def add(self, caller: str, amount: int) -> None:
        self.used += amount
        if caller:  # anonymous callers hold the remainder
            self._by_caller[caller] += amount

    def held_by(self, caller: str) -> int:
        return self._by_caller[caller] if caller else self.used - sum(self._by_caller.values())

    def admits(self, caller: str, amount: int, limit: int, callers: int) -> bool:
        """Whether `caller` may have `amount` more. `callers` is the number of callers that share the limit."""
        used = self.used + amount
        if used <= limit // 2:
            return True
        if used <= limit and (callers <= 1 or self._is_fair(caller, amount, limit, callers)):
            return True
        self._refused_at[caller] = time.monotonic()
        return False

    def _is_fair(self, caller: str, amount: int, limit: int, callers: int) -> bool:
        # The last eighth is split evenly in advance, so that a caller who arrives late still finds room.
        reserve, held = max(1, limit // 8), self.held_by(caller) + amount
        if held <= max(1, reserve // callers):
            return True
        since = time.monotonic() - _CONTENDING_SECONDS
        contenders = {caller, *(name for name in ("", *self._by_caller) if self.held_by(name))}
        contenders.update(name for name, at in self._refused_at.items() if at > since)
        return self.used + amount <= limit - reserve and held <= limit // len(contenders)
