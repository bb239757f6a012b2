"""One bound on the bytes of all bodies that are held at once, coming and going."""

from gateway.protocol.errors import GatewayError, Reason


class Budget:
    __slots__ = ("max_bytes", "used_bytes")

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes, self.used_bytes = max_bytes, 0

    def exhausted(self) -> GatewayError:
        detail = f"The gateway holds its limit of {self.max_bytes} bytes of bodies."
        hint = "Try again shortly, or raise limits.max_buffered_bytes."
        return GatewayError(Reason.OVERLOADED, detail, hint, retry_after=1, transient=True)


class Lease:
    """One request's share. Whoever makes it must release it."""

    __slots__ = ("_budget", "held_bytes")

    def __init__(self, budget: Budget) -> None:
        self._budget, self.held_bytes = budget, 0

    def take(self, size: int) -> None:
        budget = self._budget
        if budget.used_bytes + size > budget.max_bytes:
            raise budget.exhausted()
        budget.used_bytes += size
        self.held_bytes += size

    def release(self, keep: int = 0) -> None:
        self._budget.used_bytes -= self.held_bytes - keep
        self.held_bytes = keep

    def __enter__(self) -> "Lease":
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()
