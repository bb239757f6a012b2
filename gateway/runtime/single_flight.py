"""Lets concurrent requests for the same work share one run of it."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable
from typing import Any, TypeVar

from gateway.protocol.errors import GatewayError

T = TypeVar("T")


class SingleFlight:
    """Runs at most one background task for each key. The task goes on if those who wait for it are cancelled."""

    def __init__(self) -> None:
        self._tasks: dict[Hashable, asyncio.Task[Any]] = {}

    def __contains__(self, key: Hashable) -> bool:
        return key in self._tasks

    def __len__(self) -> int:
        return len(self._tasks)

    def start(self, key: Hashable, work: Callable[[], Coroutine[Any, Any, T]]) -> asyncio.Task[T | GatewayError]:
        async def run() -> T | GatewayError:
            try:
                return await work()
            except GatewayError as error:
                return error.without_traceback()
            finally:
                del self._tasks[key]

        if key not in self._tasks:
            self._tasks[key] = asyncio.create_task(run())
        return self._tasks[key]

    async def join(self, key: Hashable, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        result = await asyncio.shield(self.start(key, work))
        if isinstance(result, GatewayError):
            raise result.without_traceback()
        return result

    async def close(self) -> None:
        tasks = list(self._tasks.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
