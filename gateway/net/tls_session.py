"""TLS on top of a plain transport.

The event loops' own TLS transports read ahead while they are paused, outside any budget, and discard what they have
not decrypted when the peer closes. Here a pause leaves the bytes in the kernel, where a close cannot overtake them.
"""

import asyncio
import socket
import ssl
from collections.abc import Iterator

# A memory BIO keeps the largest size that it ever had, so data goes through it in slices.
_SLICE_BYTES = 1 << 16
_RECORD_BYTES = 1 << 14


class TlsSession:
    __slots__ = ("_has_early_verdict", "_incoming", "_outgoing", "_ssl", "broken", "ended")

    def __init__(self, context: ssl.SSLContext, host: str) -> None:
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._ssl = context.wrap_bio(self._incoming, self._outgoing, server_hostname=host)
        self._has_early_verdict = False
        self.ended = False
        """The peer has closed the session cleanly."""
        self.broken = False
        """The peer has sent an alert, or something that is not TLS."""

    async def handshake(self, sock: socket.socket) -> None:
        """Raises OSError, which includes ssl.SSLError."""
        loop = asyncio.get_running_loop()
        while not self._advance_handshake():
            await loop.sock_sendall(sock, self._outgoing.read())
            if not (data := await loop.sock_recv(sock, _RECORD_BYTES)):
                raise ConnectionResetError
            self._incoming.write(data)
        await loop.sock_sendall(sock, self._outgoing.read())

    def encrypt(self, head: bytes, body: bytes) -> Iterator[bytes]:
        """Raises ssl.SSLError."""
        for start in range(0, len(body) or 1, _SLICE_BYTES):
            self._ssl.write(head + body[start : start + _SLICE_BYTES])
            head = b""
            yield self._outgoing.read()

    def decrypt(self, data: memoryview) -> bytes:
        """The plain text of the records that `data` completes, up to an end or a break of the session."""
        records = []
        for start in range(0, len(data), _SLICE_BYTES):
            self._incoming.write(data[start : start + _SLICE_BYTES])
            try:
                while record := self._ssl.read(_RECORD_BYTES):
                    records.append(record)
                self.ended = True
            except ssl.SSLWantReadError:
                continue
            except ssl.SSLError:
                self.broken = True
            break
        return b"".join(records)

    def replies(self) -> bytes:
        """Return the bytes that TLS itself must send after `decrypt`, as in a renegotiation."""
        return self._outgoing.read()

    def is_confirmed(self) -> bool:
        """Whether the server has shown that it accepts the handshake, and with it any client certificate.

        In TLS 1.3 it judges the certificate after the client has finished, and only then sends a session ticket.
        """
        session = self._ssl.session
        return self._has_early_verdict or (session is not None and session.has_ticket)

    def _advance_handshake(self) -> bool:
        try:
            self._ssl.do_handshake()
        except ssl.SSLWantReadError:
            return False
        self._has_early_verdict = self._ssl.version() != "TLSv1.3"
        return True
