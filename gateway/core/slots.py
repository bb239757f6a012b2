"""The calls in progress, within their limits: in all, to one agent, and each caller's share of both."""

import asyncio
from typing import Any

from gateway.discovery.agents import Agent
from gateway.protocol.errors import GatewayError, Reason
from gateway.runtime.quota import Quota

Task = asyncio.Task[Any] | None


class CallSlots:
    __slots__ = ("_all", "_by_agent", "callers", "tasks")

    def __init__(self) -> None:
        self.tasks: set[Task] = set()
        self.callers = 1
        """The number of callers that share the slots."""
        self._all = Quota()
        self._by_agent: dict[str, Quota] = {}

    def __len__(self) -> int:
        return len(self.tasks)

    def take(self, task: Task, caller: str, agent: Agent, agents_callers: int) -> None:
        """`agents_callers` is the number of callers that may reach this agent. Raises `overloaded`."""
        limits, of_agent = agent.limits, self._by_agent.get(agent.name) or Quota()
        in_all = len(self.tasks) + 1
        # No rule applies while at most half of both limits is used.
        if 2 * in_all > limits.max_calls or 2 * in_all > limits.max_calls_per_agent:
            if not self._all.admits(caller, 1, limits.max_calls, self.callers):
                raise _overloaded("The gateway", self._all, caller, limits.max_calls, "max_calls")
            if not of_agent.admits(caller, 1, limits.max_calls_per_agent, agents_callers):
                raise _overloaded(agent.name, of_agent, caller, limits.max_calls_per_agent, "max_calls_per_agent")
        self.tasks.add(task)
        self._by_agent[agent.name] = of_agent
        self._all.add(caller, 1)
        of_agent.add(caller, 1)

    def give_back(self, task: Task, caller: str, agent: Agent) -> None:
        self.tasks.remove(task)
        self._all.add(caller, -1)
        of_agent = self._by_agent[agent.name]
        of_agent.add(caller, -1)
        if not of_agent.used:
            del self._by_agent[agent.name]


def _overloaded(holder: str, quota: Quota, caller: str, limit: int, setting: str) -> GatewayError:
    detail = f"{holder} has its limit of {limit} calls in progress."
    if quota.used < limit:
        detail = f"{holder} takes {limit} calls at once, and this caller has its share with {quota.held_by(caller)}."
    hint = f"Try again shortly, add replicas, or raise limits.{setting}."
    return GatewayError(Reason.OVERLOADED, detail, hint, retry_after=1)
