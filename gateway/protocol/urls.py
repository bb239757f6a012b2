"""Hosts and URLs: one spelling for each, and a form that is safe to show."""

import ipaddress
import re
import socket
from typing import NamedTuple
from urllib.parse import quote, urlsplit

from gateway.protocol.text import printable

IpAddress = ipaddress.IPv4Address | ipaddress.IPv6Address

LOOPBACK = "127.0.0.1"
_DEFAULT_PORTS = {"http": 80, "https": 443}
_NAME = re.compile(r"(?:[a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}")
_NUMERIC_END = re.compile(r"(?:^|\.)(?:\d+|0x[0-9a-f]*)$")
_ALLOWED_IN_TARGET = "!$%&'()*+,/:;=?@[]"


def normal_host(text: str) -> str:
    """Lower case, ASCII, no final dot, and an IP in its usual form. Raises ValueError."""
    host = text.strip().lower()
    if ":" in host:
        if "%" in host:
            raise ValueError("an IPv6 address cannot have a zone")
        return str(ipaddress.IPv6Address(host.removeprefix("[").removesuffix("]")))
    if not host.isascii():
        import idna  # its tables take megabytes, and most gateways never need them

        host = idna.encode(host, uts46=True).decode()
    host = host.removesuffix(".")
    if len(host) > 253 or not _NAME.fullmatch(host):
        raise ValueError("that is no host name")
    if _NUMERIC_END.search(host):
        try:
            return socket.inet_ntoa(socket.inet_aton(host))  # resolvers also take 127.1, 0x7f.1 and 2130706433
        except OSError:
            raise ValueError("that is no IP address") from None
    return host


def ip_of(host: str) -> IpAddress | None:
    try:
        ip = ipaddress.ip_address(host)
    except ValueError:
        return None
    return (ip.version == 6 and ip.ipv4_mapped) or ip


def identity(host: str) -> str:
    """`localhost`, 127.0.0.1 and ::1 are one host."""
    return LOOPBACK if host in ("localhost", "::1") else host


def is_loopback(host: str) -> bool:
    ip = ip_of(host)
    return ip.is_loopback if ip else host == "localhost" or host.endswith(".localhost")


def is_within(host: str, domain: str) -> bool:
    return identity(host) == identity(domain) or (host.endswith("." + domain) and not ip_of(domain))


def bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def shown(url: str) -> str:
    """Any text that is meant as a URL, with no password, query values or fragment."""
    address, mark, query = url[:2000].partition("#")[0].partition("?")
    address = re.sub(r"^([^/]*//)?[^/]*@", r"\1", address)
    names = [pair.partition("=")[0] + "=..." if "=" in pair else "..." for pair in query.split("&") if pair]
    return printable(address + mark + "&".join(names), 300)


class Url(NamedTuple):
    """An http or https URL. As text it is safe to show."""

    scheme: str
    host: str
    port: int
    path: str
    query: str = ""
    userinfo: str = ""

    @classmethod
    def parse(cls, text: str) -> "Url":
        """Raises ValueError, with the cause."""
        text = text.strip()
        if len(text) > 8000 or not text.isprintable() or "\\" in text:
            raise ValueError("it is too long, or holds characters that no URL can")
        try:
            parts = urlsplit(text)
            port = parts.port
        except ValueError:
            raise ValueError("its host or port is not valid") from None
        if parts.scheme not in _DEFAULT_PORTS or not parts.hostname:
            raise ValueError("it does not start with https:// or http:// and a host")
        if port == 0:
            raise ValueError("its port is 0")
        try:
            host = normal_host(parts.hostname)
        except ValueError:
            raise ValueError("its host is not valid") from None
        path, query = (quote(part, _ALLOWED_IN_TARGET) for part in (parts.path, parts.query))
        userinfo = parts.netloc.rpartition("@")[0]
        return cls(parts.scheme, host, port or _DEFAULT_PORTS[parts.scheme], path, query, userinfo)

    @property
    def authority(self) -> str:
        return bracketed(self.host) + ("" if self.port == _DEFAULT_PORTS[self.scheme] else f":{self.port}")

    @property
    def origin(self) -> str:
        return f"{self.scheme}://{self.authority}"

    @property
    def target(self) -> str:
        """What stands in the request line."""
        return (self.path or "/") + (f"?{self.query}" if self.query else "")

    def under(self, path: str) -> "Url":
        return self._replace(path=self.path.rstrip("/") + path)

    def __str__(self) -> str:
        return shown(self.origin + self.path + (f"?{self.query}" if self.query else ""))

    def __repr__(self) -> str:
        return str(self)
