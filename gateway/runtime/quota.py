"""Fair sharing of one limit, such as that on calls or on bytes, among callers."""

import time
from collections import defaultdict

_CONTENDING_SECONDS = 10


class Quota:
    """What each caller holds of a limited resource. Nothing is taken back, so fairness comes from refusing more."""

    __slots__ = ("_refused_at", "by_caller", "used")

    def __init__(self) -> None:
        self.used = 0
        self.by_caller: defaultdict[str, int] = defaultdict(int)
        self._refused_at: dict[str, float] = {}

    def add(self, caller: str, amount: int) -> None:
        self.used += amount
        self.by_caller[caller] += amount

    def admits(self, caller: str, amount: int, limit: int, callers: int) -> bool:
        """Whether `caller`, who is one of so many `callers`, may have `amount` more."""
        used = self.used + amount
        if used <= limit // 2:
            return True
        if used <= limit and (callers <= 1 or self._is_fair(caller, amount, limit, callers)):
            return True
        self._refused_at[caller] = time.monotonic()
        return False

    def _is_fair(self, caller: str, amount: int, limit: int, callers: int) -> bool:
        # The last eighth is split evenly in advance, so that a caller who arrives late still finds room.
        reserve, held = max(1, limit // 8), self.by_caller[caller] + amount
        if held <= max(1, reserve // callers):
            return True
        since = time.monotonic() - _CONTENDING_SECONDS
        contenders = {caller, *(name for name, holding in self.by_caller.items() if holding)}
        contenders.update(name for name, at in self._refused_at.items() if at > since)
        return self.used + amount <= limit - reserve and held <= limit // len(contenders)
