"""Tells a cancellation at the end of the drain time from one by a caller that hung up."""

import asyncio
from typing import Any

_SHUTDOWN = object()


def cancel_for_shutdown(task: asyncio.Task[Any]) -> None:
    task.cancel(_SHUTDOWN)


def is_shutdown(error: BaseException) -> bool:
    return isinstance(error, asyncio.CancelledError) and _SHUTDOWN in error.args
