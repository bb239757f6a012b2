"""Records the steps of a resolution, so that its outcome can be explained."""

import time
from typing import Any

from gateway.protocol.text import printable

_MAX_STEPS = 64


class Steps(list[dict[str, Any]]):
    def add(self, step: str, url: object, result: str, started: float | None = None) -> None:
        """`url` must be safe to show. `started` is a reading of `time.perf_counter`."""
        timing = {} if started is None else {"ms": round((time.perf_counter() - started) * 1000, 1)}
        if len(self) < _MAX_STEPS:  # every later probe adds steps to the same list
            self.append({"step": step, "url": str(url), "result": printable(result, 600), **timing})
