"""The outbound HTTP proxy: which requests go through it, and the CONNECT tunnel."""

import asyncio
import os
import re
import socket
from contextlib import suppress

from gateway.config.errors import ConfigError
from gateway.config.patterns import Pattern
from gateway.config.values import proxy_url
from gateway.net.basic import basic_line
from gateway.net.errors import EgressError, Fault
from gateway.protocol.addresses import Address
from gateway.protocol.urls import Url, bracketed

_MAX_ANSWER_BYTES = 1 << 14


def _variable(name: str) -> str:
    return (os.environ.get(name.lower()) or os.environ.get(name) or "").strip()


class Proxies:
    """HTTPS goes through the proxy, except to the hosts in NO_PROXY. Plain http is internal, and never does."""

    def __init__(self, configured: Url | None) -> None:
        try:
            self._default = configured or (proxy_url(found) if (found := _variable("HTTPS_PROXY")) else None)
        except ValueError as error:
            raise ConfigError(f"HTTPS_PROXY: {error}") from None
        self._direct = []
        for entry in _variable("NO_PROXY").replace(",", " ").split():
            domain = entry.removeprefix("*.").lstrip(".")
            for text in (domain, f"*.{domain}"):
                with suppress(ValueError):  # other programs read this variable too, each with its own syntax
                    self._direct.append(Pattern.parse(text))

    def for_url(self, url: Url, agents_own: Url | None) -> Url | None:
        if url.scheme != "https":
            return None
        direct = any(pattern.covers(Address(url.host, url.port)) for pattern in self._direct)
        return agents_own or (None if direct else self._default)


async def open_tunnel(sock: socket.socket, proxy: Url, url: Url) -> None:
    loop = asyncio.get_running_loop()
    authority = f"{bracketed(url.host)}:{url.port}".encode()
    login = basic_line(proxy.userinfo, b"Proxy-Authorization")
    await loop.sock_sendall(sock, b"CONNECT %b HTTP/1.1\r\nHost: %b\r\n%b\r\n" % (authority, authority, login))
    answer = b""
    while b"\r\n\r\n" not in answer and len(answer) < _MAX_ANSWER_BYTES and (more := await loop.sock_recv(sock, 4096)):
        answer += more
    status = re.match(rb"HTTP/1\.[01] (\d{3})", answer)
    if not status or not status[1].startswith(b"2"):
        said = f"answered {status[1].decode()}" if status else "gave no HTTP answer"
        hint = "Check the proxy's rules and password, or list the host in NO_PROXY."
        raise EgressError(Fault.CONNECT, f"was not reached: the proxy {proxy.origin} {said}", hint)
