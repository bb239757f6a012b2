"""A second reading of an answer whose head the strict parser has refused.

Two things that HTTP lets a recipient accept are rewritten: folded lines (RFC 9112, 5.2), and a Content-Length that
repeats one value (RFC 9110, 8.6). The result goes to an equally strict parser, so all else stays refused.
"""

import re

from httptools import HttpResponseParser

_STATUS_LINE = re.compile(rb"[\r\n]*HTTP/\d\.\d (\d)")
# Bare line feeds end a head here too, so that the parser gets to refuse them at once.
_HEAD_END = re.compile(rb"\n\r?\n")
_FOLD = re.compile(rb"\r\n[ \t]+")
_LENGTH = b"content-length:"


def starts_as_http(data: bytes) -> bool:
    return _STATUS_LINE.match(data) is not None


class NormalizingParser:
    """Stands in for the parser of one answer. It holds each head back until it is whole; the caller limits its size."""

    def __init__(self, callbacks: object) -> None:
        self._parser = HttpResponseParser(callbacks)
        self._held = bytearray()
        self._in_body = False

    def feed_data(self, data: bytes | memoryview) -> None:
        held = self._held
        search_from = max(0, len(held) - 2)
        held += data
        while not self._in_body and (end := _HEAD_END.search(held, search_from)):
            head, search_from = bytes(held[: end.end()]), 0
            del held[: len(head)]
            status = _STATUS_LINE.match(head)
            self._in_body = status is not None and status[1] != b"1"  # another head follows an interim answer
            self._parser.feed_data(_normalized(head))
        if self._in_body:
            self._held = bytearray()
            self._parser.feed_data(held)

    def get_status_code(self) -> int:
        return self._parser.get_status_code()

    def should_keep_alive(self) -> bool:
        """A server on the way may have framed this answer differently, so its connection is not used again."""
        return False


def _normalized(head: bytes) -> bytes:
    # The status line is set aside, since a line that is folded onto it is no header.
    status_line, line_end, fields = head.lstrip(b"\r\n").partition(b"\r\n")
    lines = _with_one_length(_FOLD.sub(b" ", fields).split(b"\r\n"))
    return status_line + line_end + b"\r\n".join(lines)


def _with_one_length(lines: list[bytes]) -> list[bytes]:
    """The lines are left as they are unless every length in them is the same number."""
    stated = {line for line in lines if line.lower().startswith(_LENGTH)}
    values = [value.strip(b" \t") for line in stated for value in line[len(_LENGTH) :].split(b",")]
    if not all(map(bytes.isdigit, values)) or len({value.lstrip(b"0") for value in values}) != 1:
        return lines
    return [_LENGTH + values[0], *(line for line in lines if line not in stated)]
