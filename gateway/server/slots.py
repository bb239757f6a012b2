"""The calls in progress, within their limits: in all, and to one agent."""

import asyncio
from typing import Any

from gateway.discovery.agents import Agent
from gateway.protocol.errors import GatewayError, Reason

Task = asyncio.Task[Any] | None


class CallSlots:
    __slots__ = ("_by_agent", "tasks")

    def __init__(self) -> None:
        self.tasks: set[Task] = set()
        self._by_agent: dict[str, int] = {}

    def __len__(self) -> int:
        return len(self.tasks)

    def take(self, task: Task, agent: Agent) -> None:
        count, limits = self._by_agent.get(agent.name, 0), agent.limits
        if len(self.tasks) >= limits.max_calls:
            raise _overloaded(f"The gateway has its limit of {limits.max_calls} calls", "max_calls")
        if count >= limits.max_calls_per_agent:
            raise _overloaded(f"{agent.name} has its limit of {count} calls", "max_calls_per_agent")
        self.tasks.add(task)
        self._by_agent[agent.name] = count + 1

    def give_back(self, task: Task, agent: Agent) -> None:
        self.tasks.remove(task)
        if count := self._by_agent.pop(agent.name) - 1:
            self._by_agent[agent.name] = count


def _overloaded(detail: str, setting: str) -> GatewayError:
    hint = f"Try again shortly, add replicas, or raise limits.{setting}."
    return GatewayError(Reason.OVERLOADED, f"{detail} in progress.", hint, retry_after=1)
