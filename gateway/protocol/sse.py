"""Reading server-sent events (WHATWG HTML, section 9.2.6).

Lines end in CR, LF or CRLF and nothing else, so the stream is cut as bytes and a split character does no harm.
"""

from codecs import BOM_UTF8

from gateway.protocol.quirks import FILLER_DATA, FILLER_EVENTS


class EventTooLarge(Exception):
    pass


class EventParser:
    __slots__ = ("_after_cr", "_max_bytes", "_pending", "pending_bytes")

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._pending = bytearray()
        self._after_cr = False
        self.pending_bytes = 0

    def feed(self, chunk: bytes) -> list[bytes]:
        """The data of each event that this chunk completes."""
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        if b"\r" in chunk:
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        pending = self._pending
        if pending:
            seam = len(pending) - 1
            pending += chunk
            if pending.find(b"\n\n", seam) < 0:
                self._check(len(pending) - pending.endswith(b"\n"))
                self.pending_bytes = len(pending)
                return []
            chunk = bytes(pending)
        blocks = chunk.split(b"\n\n")
        if len(chunk) > self._max_bytes:
            self._check(max(len(block.strip(b"\n")) for block in blocks))
        self._pending = bytearray(blocks.pop())
        self.pending_bytes = len(self._pending)
        events = [block[6:] if block[:7] == b"data: {" and b"\n" not in block else _data(block) for block in blocks]
        return [event for event in events if event]

    def _check(self, size: int) -> None:
        if size > self._max_bytes:
            raise EventTooLarge


def _data(block: bytes) -> bytes:
    lines = []
    for line in block.removeprefix(BOM_UTF8).split(b"\n"):
        name, _, value = line.partition(b":")
        if name == b"data":
            lines.append(value.removeprefix(b" "))
        elif name == b"event" and value.strip() in FILLER_EVENTS:
            return b""
    data = b"\n".join(lines)
    return b"" if data.strip() in FILLER_DATA else data
