"""The idle connections of one pool, and which of them are safe to use again.

An agent may close an idle connection just as a request is sent on it. The gateway cannot tell whether the agent acted
on that request, so only a read is retried. Few servers state their idle timeout, and gunicorn's is only 2 s. The pool
therefore starts with a short idle time, and learns a longer one from connections that the agent has left open.
"""

import time
from collections import defaultdict
from math import inf
from typing import Generic, TypeVar

MAX_IDLE_SECONDS = 4.0
# A busy connection is retired at this age, so that the pool follows changes in DNS.
MAX_AGE_SECONDS = 20.0
_FIRST_SAFE_SECONDS = 0.5
_LEAST_SAFE_SECONDS = 0.25
_REMEMBER_CLOSE_SECONDS = 300

C = TypeVar("C")


def with_margin(timeout_seconds: float) -> float:
    """How long a connection may be idle and still be used, if its server closes it after `timeout_seconds`."""
    return max(timeout_seconds - 1, timeout_seconds / 2)


class IdleConnections(Generic[C]):
    """Each client has connections of its own, so that an agent's stray second answer cannot reach another client."""

    __slots__ = ("_by_client", "_closed_at", "_safe_seconds", "reusable")

    def __init__(self) -> None:
        self._by_client: defaultdict[str, dict[C, float]] = defaultdict(dict)
        self._safe_seconds, self._closed_at = _FIRST_SAFE_SECONDS, -inf
        self.reusable = True
        """False once the agent has sent bytes that no request asked for."""

    def put(self, client: str, connection: C) -> None:
        self._by_client[client][connection] = time.monotonic()

    def take(self, client: str, repeatable: bool) -> C | None:
        """The connection that has been idle for the shortest time, if it is safe for this request."""
        idle = self._by_client.get(client)
        if not idle or not self.reusable:
            return None
        connection, since = idle.popitem()
        if repeatable or time.monotonic() - since <= self._safe_seconds:
            return connection
        idle[connection] = since
        return None

    def remove(self, client: str, connection: C, by_agent: bool) -> None:
        """Forget a connection that is being closed, and learn from how long it was idle."""
        idle, now = self._by_client.get(client, {}), time.monotonic()
        since = idle.pop(connection, None)
        if not idle:
            self._by_client.pop(client, None)
        if since is None:
            return
        if by_agent:
            self._safe_seconds, self._closed_at = max(_LEAST_SAFE_SECONDS, (now - since) / 2), now
        elif now > self._closed_at + _REMEMBER_CLOSE_SECONDS:
            self._safe_seconds = max(self._safe_seconds, with_margin(min(now - since, MAX_IDLE_SECONDS)))
