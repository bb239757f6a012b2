"""TCP keep-alive, for connections in both directions.

A call may be silent for ten minutes, and cloud NATs and load balancers forget a silent connection after four to six.
"""

import socket
from contextlib import suppress

# macOS calls the idle time TCP_KEEPALIVE.
_OPTIONS = {"TCP_KEEPIDLE": 60, "TCP_KEEPALIVE": 60, "TCP_KEEPINTVL": 15, "TCP_KEEPCNT": 4}


def enable_keepalive(sock: socket.socket) -> None:
    """The connections that a listening socket accepts inherit this."""
    with suppress(OSError):
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in _OPTIONS.items():
            if hasattr(socket, name):
                sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
