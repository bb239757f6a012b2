"""Token streams: event after event that differs from the one before only in its text.

Translation never looks at a part's text, so such an event translates to the same bytes around another text. Those
bytes come from the ordinary translation of one event with a marker for its text.
"""

import re
import secrets
from collections.abc import Callable
from typing import NamedTuple

import orjson

from gateway.protocol.schemas import Json

_MAX_EVENT_BYTES = 4096
_TEXT = re.compile(rb'"text"\s*:\s*("(?:[^"\\]++|\\.)*+")')
_MARKER = secrets.token_hex(16)
_MARKER_LITERAL = orjson.dumps(_MARKER)


class Envelope(NamedTuple):
    """What stands around the text of an event."""

    before: bytes
    after: bytes

    @classmethod
    def of(cls, data: bytes) -> "Envelope | None":
        text = _TEXT.search(data) if len(data) <= _MAX_EVENT_BYTES else None
        return cls(data[: text.start(1)], data[text.end(1) :]) if text else None


class Repeats:
    __slots__ = ("_known", "_seen", "_tried")

    def __init__(self) -> None:
        self._known: tuple[Envelope, Envelope] | None = None
        self._seen: Envelope | None = None
        self._tried = False

    def translate(self, events: list[bytes], start: int, frames: list[bytes]) -> int:
        """Add the frames of the repeats from `start` on, and return the index of the first other event."""
        if self._known is None:
            return start
        (before, after), (new_before, new_after) = self._known
        first, last, count = len(before), -len(after), len(frames)
        try:
            for index in range(start, len(events)):
                data = events[index]
                if not (data.startswith(before) and data.endswith(after) and len(data) <= _MAX_EVENT_BYTES):
                    break
                if type(text := orjson.loads(data[first:last])) is not str:
                    break
                frames.append(new_before + orjson.dumps(text) + new_after)
        except orjson.JSONDecodeError:
            pass  # more than the text differs, or it is half an emoji
        return start + len(frames) - count

    def learn(self, data: bytes, read: Callable[[bytes], Json | None], write: Callable[[Json], bytes]) -> None:
        """Look at an event that was just translated in the ordinary way. The second of a kind becomes the model."""
        envelope = Envelope.of(data)
        if envelope != self._seen:
            self._seen, self._tried = envelope, False
        elif envelope and not self._tried:
            self._tried = True
            event = read(envelope.before + _MARKER_LITERAL + envelope.after)
            # Only such a chunk leaves the stream's course as it was.
            update = event.get("artifactUpdate", {}) if event else {}
            parts = update["artifact"].get("parts", ()) if update.get("append") else ()
            if event and any(part.get("text") == _MARKER for part in parts):
                new_before, _, new_after = write(event).partition(_MARKER_LITERAL)
                self._known = envelope, Envelope(new_before, new_after)
