"""One bound on the bytes of all bodies that are held at once, coming and going."""

import asyncio
import time

from gateway.protocol.errors import GatewayError, Reason

HEAVY_BYTES = 1 << 18
LARGE_BYTES = 1 << 20


class Budget:
    __slots__ = ("_turn", "max_bytes", "used_bytes")

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes, self.used_bytes = max_bytes, 0
        self._turn = asyncio.Lock()

    async def take_turn(self) -> None:
        """Await this just before parsing a heavy body. Many in one turn of the loop would stall every other call."""
        await self._turn.acquire()
        loop, started = asyncio.get_running_loop(), time.perf_counter()
        # The next turn begins after a pause of a quarter of this one's time.
        loop.call_soon(lambda: loop.call_later((time.perf_counter() - started) / 4, self._turn.release))

    def exhausted(self) -> GatewayError:
        detail = f"The gateway holds its limit of {self.max_bytes} bytes of bodies."
        hint = "Try again shortly, or raise limits.max_buffered_bytes."
        return GatewayError(Reason.OVERLOADED, detail, hint, retry_after=1, transient=True)


class Lease:
    """One request's share. Whoever makes it must release it."""

    __slots__ = ("budget", "held_bytes")

    def __init__(self, budget: Budget) -> None:
        self.budget, self.held_bytes = budget, 0

    def take(self, size: int) -> None:
        budget = self.budget
        room = budget.max_bytes - budget.used_bytes
        if self.held_bytes + size > LARGE_BYTES:
            room -= budget.max_bytes // 8  # so that a flood of large bodies cannot stop small calls and streams
        if size > room:
            raise budget.exhausted()
        budget.used_bytes += size
        self.held_bytes += size

    def release(self, keep: int = 0) -> None:
        self.budget.used_bytes -= self.held_bytes - keep
        self.held_bytes = keep

    def __enter__(self) -> "Lease":
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()
