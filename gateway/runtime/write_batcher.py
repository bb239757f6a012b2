"""Defers small writes to the end of the event loop's iteration.

A system call leaves the processor's caches cold for the Python that follows it. A call therefore takes less CPU if
all the calls of an iteration are handled first and written afterwards. No write is delayed beyond that iteration.
"""

import asyncio

_SMALL_BYTES = 1 << 15
_COPY_BELOW_BYTES = 1 << 18


class WriteBatcher:
    __slots__ = ("_waiting",)

    def __init__(self) -> None:
        self._waiting: dict[asyncio.Transport, bytes] = {}

    def write(self, transport: asyncio.Transport, head: bytes, body: bytes) -> None:
        """Writes to one transport keep their order."""
        waiting = self._waiting
        if transport in waiting:
            head = waiting.pop(transport) + head
        if len(head) + len(body) >= _SMALL_BYTES:
            # writelines spares a copy or a system call, but in some releases of asyncio it never asks us to pause.
            for piece in (head + body,) if len(body) < _COPY_BELOW_BYTES else (head, body):
                transport.write(piece)
            return
        if not waiting:
            asyncio.get_running_loop().call_soon(self.flush)
        waiting[transport] = head + body

    def flush(self) -> None:
        waiting, self._waiting = self._waiting, {}
        for transport, data in waiting.items():
            if not transport.is_closing():
                transport.write(data)
