"""Token streams: event after event that differs from the one before only in its text, message id and timestamp.

Translation looks at no text and no message id, so such an event translates to the same bytes around other values. Those
bytes come from the ordinary translation of one event that has markers for its values.
"""

import re
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from operator import itemgetter

import orjson

from gateway.protocol.schemas.values import utc_timestamp

_MAX_EVENT_BYTES = 4096
_MAX_VALUES = 8
_VARYING = re.compile(rb'("(?:text|messageId|timestamp)"\s*:\s*)"(?:[^"\\]++|\\.)*+"')
_MARKER = secrets.token_hex(16)

Convert = Callable[[str], str | None]
"""What translation makes of a value; None if that takes the ordinary way."""


def _valid_timestamp(text: str) -> str | None:
    return text if utc_timestamp(text) else None


@dataclass(frozen=True, slots=True)
class _Model:
    head: bytes
    holes: tuple[tuple[bytes, Convert | None], ...]
    """For each varying value: what follows it, and how it changes."""
    template: bytes
    in_new_order: Callable[[list[bytes]], object]

    def translate(self, data: bytes) -> bytes | None:
        if not data.startswith(self.head) or len(data) > _MAX_EVENT_BYTES:
            return None
        start, values = len(self.head), []
        for following, convert in self.holes:
            end = data.find(following, start)
            try:
                text = orjson.loads(data[start:end])
            except orjson.JSONDecodeError:
                return None  # more than these values differs, or this one is half an emoji
            if end < 0 or type(text) is not str or (convert and (text := convert(text)) is None):
                return None
            values.append(orjson.dumps(text))
            start = end + len(following)
        return self.template % self.in_new_order(values) if start == len(data) else None


class Repeats:
    __slots__ = ("_model", "_seen", "_tried")

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._model: _Model | None = None
        self._seen: list[bytes] = []
        self._tried = False

    def translate(self, events: list[bytes], start: int, frames: list[bytes]) -> int:
        """Add the frames of the repeats from `start` on, and return the index of the first other event."""
        if model := self._model:
            while start < len(events) and (frame := model.translate(events[start])):
                frames.append(frame)
                start += 1
        return start

    def learn(self, data: bytes, translate: Callable[[bytes], bytes | None]) -> None:
        """Look at an event that was just translated in the ordinary way. The second of a kind becomes the model."""
        pieces = _VARYING.split(data) if len(data) <= _MAX_EVENT_BYTES else []
        if pieces != self._seen:
            self._seen, self._tried = pieces, False
        elif not self._tried and 1 <= len(pieces) // 2 <= _MAX_VALUES:
            self._tried = True
            self._model = _model_of(pieces, translate) or self._model


def _model_of(pieces: list[bytes], translate: Callable[[bytes], bytes | None]) -> _Model | None:
    """`pieces` are an event without its varying values: what comes first, a key, what follows its value, and so on."""
    keys = pieces[1::2]
    fixed = [text + key for text, key in zip(pieces[::2], [*keys, b""], strict=True)]
    timed = [key.startswith(b'"timestamp"') for key in keys]
    markers = [
        f"1970-01-01T00:00:00.{secrets.randbelow(10**8):08}{index}+00:00" if is_time else f"{_MARKER}{index}"
        for index, is_time in enumerate(timed)
    ]
    frame = translate(b"".join(map(bytes.__add__, fixed, map(orjson.dumps, markers))) + fixed[-1])
    if frame is None:
        return None
    template, holes, places = frame.replace(b"%", b"%%"), [], []
    for marker, is_time, following in zip(markers, timed, fixed[1:], strict=True):
        # A timestamp keeps its spelling within JSON-RPC 0.3, and elsewhere ends in Z.
        convert = (_valid_timestamp if marker.encode() in frame else utc_timestamp) if is_time else None
        literal = orjson.dumps(convert(marker) if convert else marker)
        if frame.count(literal) != 1:
            return None
        holes.append((following, convert))
        places.append(frame.index(literal))
        template = template.replace(literal, b"%b")
    order = sorted(range(len(places)), key=places.__getitem__)
    return _Model(fixed[0], tuple(holes), template, itemgetter(*order))
