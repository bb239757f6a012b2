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
_START = re.compile(r"(\s*(?:[A-Za-z][A-Za-z0-9+.-]*:(?=/))?/*)([^/?#]*)")
_HOST_AND_PORT = re.compile(r"(?:\[[^\]]*\]|[^:]*)(?::[0-9]{1,5})?")


def normal_host(text: str) -> str:
    """Lower case, ASCII, no final dot, and an IP in its usual form. Raises ValueError."""
    host = text.strip()
    if ":" in host:
        if "%" in host:
            raise ValueError("an IPv6 address cannot have a zone")
        return str(ipaddress.IPv6Address(host[1:-1] if host[0] + host[-1] == "[]" else host))
    if not host.isascii():
        import idna  # its tables take megabytes, and most gateways never need them

        host = idna.encode(host, uts46=True).decode()
    host = host.lower().removesuffix(".")  # only now, since IDNA folds case in its own way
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
    _, scheme, authority, rest = _START.split(url, maxsplit=1)
    host = authority.rpartition("@")[2]
    if "@" in rest and not _HOST_AND_PORT.fullmatch(host):
        return printable(scheme, 300) + "..."  # a password with a bare /, ? or # in it, so its end cannot be told
    path, mark, query = rest[:2000].partition("#")[0].partition("?")
    pairs = [pair.partition("=") for pair in query.split("&") if pair]
    # What stands alone may be a token, and base64 ends in "=".
    names = [f"{name}=..." if value.strip("=") else "..." for name, _, value in pairs]
    return printable(scheme + host + path + mark + "&".join(names), 300)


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
        userinfo, _, authority = parts.netloc.rpartition("@")
        try:
            # urlsplit's own hostname overlooks what stands around brackets, and lowers the case before IDNA can.
            host = normal_host(re.sub(r":[0-9]*$", "", authority))
        except ValueError:
            raise ValueError("its host is not valid") from None
        path, query = (quote(part, _ALLOWED_IN_TARGET) for part in (parts.path, parts.query))
        return cls(parts.scheme, host, port or _DEFAULT_PORTS[parts.scheme], path, query, userinfo)

    @property
    def authority(self) -> str:
        return bracketed(self.host) + ("" if self.port == _DEFAULT_PORTS[self.scheme] else f":{self.port}")

    @property
    def base(self) -> str:
        """The origin and the path without a final slash, so that a path can be appended."""
        return self.origin + self.path.rstrip("/")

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


def grpc_url(address: str) -> str:
    """A gRPC address in any of its usual forms, as a URL. The scheme `http` leaves TLS to the address policy."""
    scheme, separator, rest = address.rpartition("://")
    if separator and scheme.lower() not in ("grpc", "grpcs", "http", "https", "dns"):
        return address
    authority = re.split(r"[/?#]", rest.lstrip("/"), maxsplit=1)[0]
    has_port = re.search(r":[0-9]+$", authority) or scheme.lower() == "http"
    return f"{'https' if scheme.lower() in ('grpcs', 'https') else 'http'}://{authority}{'' if has_port else ':443'}"
