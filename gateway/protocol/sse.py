"""Reading server-sent events (WHATWG HTML, section 9.2.6).

Lines end in CR, LF or CRLF and nothing else, so the stream is cut as bytes and a split character does no harm.
"""

from codecs import BOM_UTF8
from itertools import takewhile

from gateway.protocol.quirks import FILLER_DATA, FILLER_EVENTS

_MAX_NAME_BYTES = 32
_BRACE, _LF, _CR = b"{\n\r"


class EventTooLarge(Exception):
    def __init__(self, earlier: list[bytes]) -> None:
        self.earlier = earlier
        """The good events that came before it in the same chunk."""


class ErrorData(bytes):
    """The data of an event that is named `error`."""


class EventParser:
    __slots__ = ("_after_cr", "_data", "_line", "_max_bytes", "_name", "pending_bytes")

    def __init__(self, max_bytes: int) -> None:
        """`max_bytes` bounds the data of one event."""
        self._max_bytes = max_bytes
        self._line = bytearray()
        self._data: bytes | bytearray | None = None
        self._after_cr, self._name = False, b""
        self.pending_bytes = 0

    def feed(self, chunk: bytes) -> list[bytes]:
        """The data of each event that this chunk completes."""
        if not chunk:
            return []
        may_be_too_large = self.pending_bytes + len(chunk) > self._max_bytes
        events, data = [], self._data
        for line in self._whole_lines(chunk):
            if not line:
                name = self._name
                if data and name not in FILLER_EVENTS and (data[0] == _BRACE or bytes(data).strip() not in FILLER_DATA):
                    events.append(ErrorData(data) if name == b"error" else bytes(data))
                data, self._name = None, b""
            elif data is None and line[:6] == b"data: ":
                data = line[6:]
            else:
                data = self._read_field(line, data)
        self._data = data
        self.pending_bytes = len(self._line) + len(data or b"")
        unfinished = max(len(data or b""), self.pending_bytes - len(BOM_UTF8 + b"data: "))
        if may_be_too_large and max([unfinished, *map(len, events)]) > self._max_bytes:
            raise EventTooLarge(list(takewhile(lambda event: len(event) <= self._max_bytes, events)))
        return events

    def _whole_lines(self, chunk: bytes) -> list[bytes]:
        lines = chunk.splitlines()
        if self._after_cr and chunk[0] == _LF:
            del lines[0]
        self._after_cr = chunk[-1] == _CR
        rest = b"" if chunk[-1] in b"\r\n" else lines.pop()
        if lines and self._line:
            lines[0] = b"".join((self._line, lines[0]))
            self._line.clear()
        self._line += rest
        return lines

    def _read_field(self, line: bytes, data: bytes | bytearray | None) -> bytes | bytearray | None:
        name, _, value = line.removeprefix(BOM_UTF8).partition(b":")
        if name == b"event":
            self._name = value.strip()[:_MAX_NAME_BYTES]
        if name != b"data":
            return data
        if data is None:
            return value.removeprefix(b" ")
        joined = data if type(data) is bytearray else bytearray(data)
        joined += b"\n" + value.removeprefix(b" ")
        return joined
