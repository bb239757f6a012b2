"""Writes one line for each event to standard error, as JSON or, on a terminal, as text."""

import logging
import re
import sys
import time
import traceback
from collections.abc import Callable, Hashable
from contextlib import suppress
from pathlib import PurePath
from typing import Any

import structlog
from cachetools import LRUCache

REPEAT_SECONDS = 10
MAX_FAILURE_LINES_PER_SECOND = 50


class _StandardError:
    def info(self, line: str) -> None:
        with suppress(OSError):  # a closed pipe is no reason to fail a call
            sys.stderr.write(line + "\n")

    warning = error = info


class Log:
    def __init__(self, log_format: str = "auto", clock: Callable[[], float] = time.monotonic) -> None:
        as_text = sys.stderr.isatty() if log_format == "auto" else log_format == "text"
        renderer: Any = structlog.processors.JSONRenderer()
        if as_text:
            renderer = structlog.dev.ConsoleRenderer(colors=sys.stderr.isatty(), repr_native_str=True, sort_keys=False)
        processors: Any = [structlog.processors.add_log_level, structlog.processors.TimeStamper("iso"), renderer]
        self._logger = structlog.wrap_logger(_StandardError(), processors).bind()
        self._renderer = structlog.wrap_logger(structlog.ReturnLogger(), processors).bind()
        self._clock = clock
        self._recent: LRUCache[Hashable, list[float]] = LRUCache(2000)
        self._second = self._lines = self._over_rate = 0

    def info(self, event: str, **fields: Any) -> None:
        self._logger.info(event, **fields)

    def error(self, event: str, **fields: Any) -> None:
        self._logger.error(event, **fields)

    def drop_notice(self, lines: int) -> str:
        """Render the line that reports dropped lines, without writing it."""
        return str(self._renderer.warning("log lines dropped", lines=lines))

    def failure(self, event: str, kind: Hashable, **fields: Any) -> None:
        """Log a failure, at most once in ten seconds for each `kind`. The next line counts those left out."""
        now = self._clock()
        recent = self._recent.get(kind)
        if recent and now < recent[0]:
            recent[1] += 1
            return
        if int(now) != self._second:
            self._second, self._lines = int(now), 0
        if self._lines >= MAX_FAILURE_LINES_PER_SECOND:
            self._over_rate += 1
            return
        self._lines += 1
        counts = {"repeats": recent and int(recent[1]), "other_lines_left_out": self._over_rate}
        self._recent[kind], self._over_rate = [now + REPEAT_SECONDS, 0], 0
        self._logger.warning(event, **fields, **{name: count for name, count in counts.items() if count})


def describe_bug(error: BaseException) -> dict[str, Any]:
    """Where an unexpected exception came from. Its text is left out, because it can quote a request."""
    frames = traceback.extract_tb(error.__traceback__)[-6:]
    places = [f"{'/'.join(PurePath(frame.filename).parts[-2:])}:{frame.lineno}" for frame in frames]
    return {"exception": type(error).__name__, "at": places}


class LibraryLogs(logging.Handler):
    """Logs a summary of each library's record. In full, aiohttp's records would quote a broken request."""

    def __init__(self, log: Log) -> None:
        super().__init__(logging.WARNING)
        self._log = log

    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info and record.exc_info[1]
        fields = describe_bug(error) if error else {}
        # Keep only the words before the first value, because asyncio puts a failed callback's arguments into the text.
        summary = re.split(r"""[\n%(<{'"]""", str(record.msg)[:200], maxsplit=1)[0].strip()
        self._log.failure("library warning", (record.name, record.lineno), source=record.name, about=summary, **fields)
