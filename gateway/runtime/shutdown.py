"""Marks the cancellation of a task at shutdown, so that it is not mistaken for a caller's disconnect."""

import asyncio
from typing import Any

_SHUTDOWN = object()


def cancel_for_shutdown(task: asyncio.Task[Any]) -> None:
    task.cancel(_SHUTDOWN)


def is_shutdown(error: BaseException) -> bool:
    return isinstance(error, asyncio.CancelledError) and _SHUTDOWN in error.args
