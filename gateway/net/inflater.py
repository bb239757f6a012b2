"""Undoes an answer's Content-Encoding, in steps of bounded size and work."""

import zlib

from gateway.net.errors import EgressError, Fault

_NO_CODING = frozenset({b"", b"identity", b"none"})
_CODINGS = frozenset({b"gzip", b"x-gzip", b"deflate"})
_GZIP_FIRST_BYTE = 0x1F
_GZIP, _ZLIB, _RAW = zlib.MAX_WBITS | 16, zlib.MAX_WBITS, -zlib.MAX_WBITS
# zlib copies the rest of its input at the end of each gzip member, so a step gives it only this much.
_INPUT_STEP_BYTES = 1 << 14


def inflater_for(fields: list[tuple[bytes, bytes]]) -> "Inflater | None":
    """None if the header lines name no compression. Raises EgressError for one that is not known."""
    listed = b",".join(value for name, value in fields if name == b"content-encoding")
    codings = {coding.strip() for coding in listed.lower().split(b",")} - _NO_CODING
    if not codings <= _CODINGS:
        raise EgressError(Fault.INVALID, "used a Content-Encoding that was not asked for")
    return Inflater(may_be_raw=b"deflate" in codings) if codings else None


class Inflater:
    """Reads gzip with any number of members (RFC 1952, 2.2), zlib, and raw deflate. Zeros may follow each."""

    __slots__ = ("_format", "_may_be_raw", "_stream", "pending")

    def __init__(self, may_be_raw: bool) -> None:
        self.pending = bytearray()
        """The compressed bytes that have not been read yet."""
        self._may_be_raw, self._format = may_be_raw, 0
        self._stream: zlib._Decompress | None = None

    def step(self, max_bytes: int) -> bytes:
        """Inflate some of `pending` to at most `max_bytes`. More may follow if that is reached, or if any is left."""
        data, inflated = bytes(self.pending[:_INPUT_STEP_BYTES]), bytearray()
        given_bytes = len(data)
        while len(inflated) < max_bytes:
            stream = self._stream
            if stream is None or stream.eof:
                if not (data := data.lstrip(b"\0") if stream else data):
                    break
                self._format = self._next_format(data[0])
                self._stream = stream = zlib.decompressobj(self._format)
            try:
                inflated += stream.decompress(data, max_bytes - len(inflated))
            except zlib.error as error:
                raise EgressError(Fault.INVALID, "sent a compressed body that is broken") from error
            data = stream.unused_data if stream.eof else stream.unconsumed_tail
            if not data:
                break
        del self.pending[: given_bytes - len(data)]
        return bytes(inflated)

    def _next_format(self, first_byte: int) -> int:
        """Servers mix up the names of the formats, and no encoder starts raw deflate as gzip or zlib starts."""
        if first_byte == _GZIP_FIRST_BYTE and self._format in (0, _GZIP):
            return _GZIP
        if self._format:
            raise EgressError(Fault.INVALID, "sent bytes after the end of its compressed body")
        return _RAW if self._may_be_raw and first_byte & 0x0F != zlib.DEFLATED else _ZLIB
