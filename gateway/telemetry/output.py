"""Standard output and standard error that never block their writers.

The descriptors are shared with other processes, so they stay in blocking mode and a thread does the writing. That
thread uses `os.write` and takes no lock: the interpreter could not exit while it held the lock of a buffered stream.
"""

import atexit
import io
import os
import sys
import threading
import time
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any

MAX_QUEUED_BYTES = 4 << 20
_ATOMIC_WRITE_BYTES = 4096  # Linux does not interleave a write of up to PIPE_BUF bytes with those of other processes.
_EXIT_STALL_SECONDS = 2
_EXIT_SECONDS = 5
_RETRY_SECONDS = 0.01


class QueuedWriter(io.RawIOBase):
    """A bounded queue in front of a descriptor. It drops and counts lines that do not fit or cannot be written."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self.drop_notice: Callable[[int], str] | None = None
        """This renders the line that says how many lines were dropped."""
        # SimpleQueue is reentrant, which matters because a finalizer can write a warning in the middle of a write.
        self._queue: SimpleQueue[bytes | None] = SimpleQueue()
        self._accepted_bytes = self._overflowed_lines = 0
        self._finished_bytes = self._failed_lines = self._reported_lines = 0  # Only the thread changes these.
        self._thread = threading.Thread(target=self._run, name="output", daemon=True)
        self._thread.start()

    @property
    def dropped_lines(self) -> int:
        return self._overflowed_lines + self._failed_lines

    @property
    def name(self) -> int:
        return self._descriptor

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._descriptor

    def isatty(self) -> bool:
        return os.isatty(self._descriptor)

    def write(self, data: Any) -> int:
        chunk = bytes(data)
        size, lines = len(chunk), chunk.count(b"\n")
        if self._accepted_bytes - self._finished_bytes >= MAX_QUEUED_BYTES:
            self._overflowed_lines += lines
        elif chunk:
            self._accepted_bytes += size
            self._queue.put(chunk)
        return size

    def finish(self) -> None:
        """Write what is queued and stop the thread. The wait ends early if the reader takes nothing."""
        self._queue.put(None)
        deadline, progress = time.monotonic() + _EXIT_SECONDS, -1
        while self._thread.is_alive() and progress != self._finished_bytes and time.monotonic() < deadline:
            progress = self._finished_bytes
            self._thread.join(min(_EXIT_STALL_SECONDS, deadline - time.monotonic()))

    def _run(self) -> None:
        while True:
            batch = [self._queue.get()]
            batch += [self._queue.get() for _ in range(self._queue.qsize())]
            data, start = b"".join(filter(None, batch)), 0
            while start < len(data):
                limit = start + _ATOMIC_WRITE_BYTES
                piece = data[start : data.rfind(b"\n", start, limit) + 1 or limit]
                self._failed_lines += self._write_out(piece).count(b"\n")
                self._finished_bytes += len(piece)
                start += len(piece)
            self._report_drops()
            if None in batch:
                return

    def _report_drops(self) -> None:
        # The notice bypasses the queue, which may be full again by now.
        count = self.dropped_lines - self._reported_lines
        if count and self.drop_notice and not self._write_out(f"{self.drop_notice(count)}\n".encode()):
            self._reported_lines += count

    def _write_out(self, data: bytes) -> bytes:
        """Return what could not be written, as when the pipe is closed or the disk is full."""
        while data:
            try:
                data = data[os.write(self._descriptor, data) :]
            except BlockingIOError:  # Another process has made the descriptor non-blocking.
                time.sleep(_RETRY_SECONDS)
            except OSError:
                break
        return data


def queue_standard_streams() -> QueuedWriter | None:
    """Put `sys.stdout` and `sys.stderr` behind queues until the process exits, and return the queue of the latter.

    That covers warnings, tracebacks and whatever a library prints. A stream that has been replaced is left alone.
    """
    writers: dict[str, QueuedWriter] = {}
    for name, original in (("stderr", sys.__stderr__), ("stdout", sys.__stdout__)):
        if original is None or getattr(sys, name) is not original:
            continue
        writer = writers.get("stderr")
        # Streams that lead to the same place share a queue, so that their lines stay in order.
        if writer is None or not os.path.sameopenfile(writer.fileno(), original.fileno()):
            writer = QueuedWriter(original.fileno())
            atexit.register(writer.finish)
        stream = io.TextIOWrapper(writer, original.encoding, "backslashreplace", line_buffering=True)
        atexit.register(stream.flush)
        setattr(sys, name, stream)
        writers[name] = writer
    return writers.get("stderr")
