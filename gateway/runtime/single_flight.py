"""Work that many wait for and that is done once."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable
from typing import Any, TypeVar

from gateway.protocol.errors import GatewayError

T = TypeVar("T")


class SingleFlight:
    """Owns the background tasks: one for each key at a time, which outlives whoever started it."""

    def __init__(self) -> None:
        self._tasks: dict[Hashable, asyncio.Task[Any]] = {}

    def __contains__(self, key: Hashable) -> bool:
        return key in self._tasks

    def __len__(self) -> int:
        return len(self._tasks)

    def start(self, key: Hashable, work: Callable[[], Coroutine[Any, Any, T]]) -> asyncio.Task[T | GatewayError]:
        async def fly() -> T | GatewayError:
            try:
                return await work()
            except GatewayError as error:
                return error.without_traceback()
            finally:
                del self._tasks[key]

        if key not in self._tasks:
            self._tasks[key] = asyncio.create_task(fly())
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
