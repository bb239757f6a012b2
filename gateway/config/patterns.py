"""Patterns for hosts and agents: a name, a glob, an IP or a CIDR, and optionally a port and a path."""

import ipaddress
import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Self

from gateway.protocol.addresses import Address, split_address
from gateway.protocol.urls import LOOPBACK, IpAddress, identity, ip_of, normal_host

_LOOPBACK_IPS = (ipaddress.ip_address(LOOPBACK), ipaddress.ip_address("::1"))


@dataclass(frozen=True, slots=True)
class Pattern:
    host: str = ""
    network: ipaddress.IPv4Network | ipaddress.IPv6Network | None = None
    port: int | None = None
    path: str = ""

    @classmethod
    def parse(cls, text: str) -> Self:
        """Raises ValueError, with the cause."""
        text = re.sub("%2[Ff]", "/", text.strip())  # the gateway's URLs write an agent's path with %2F
        if re.fullmatch(r"[0-9.]+/[0-9]+|[0-9a-fA-F.]*:[0-9a-fA-F.]*:[0-9a-fA-F:.]*(/[0-9]+)?", text):
            try:
                return (
                    cls(network=ipaddress.ip_network(text, strict=False)) if "/" in text else cls.of(normal_host(text))
                )
            except ValueError:
                raise ValueError("it is no valid IP address or CIDR") from None
        host, port, path = split_address(text)
        if "*" in path:
            raise ValueError("a path takes no glob: it covers the paths below it by itself")
        if "*" not in host:
            return cls.of(Address.parse(text).host, port, path)
        labels = host.lower().removesuffix(".").split(".")
        glob = ".".join(label if label.isascii() else normal_host(label) for label in labels)
        if not re.fullmatch(r"[a-z0-9_*.-]+", glob):
            raise ValueError("it is no valid glob of host names")
        if re.fullmatch(r"[0-9]+\.[0-9.*]+", glob):
            raise ValueError("a glob also matches names such as 10.0.example.com; write a CIDR such as 10.0.0.0/8")
        return cls(glob, None, port, path)

    @classmethod
    def of(cls, host: str, port: int | None = None, path: str = "") -> Self:
        ip = ip_of(identity(host))
        return cls(identity(host), ipaddress.ip_network(ip) if ip else None, port, path)

    @property
    def is_exact(self) -> bool:
        """Whether the pattern names exactly one host."""
        return bool(self.host) and "*" not in self.host

    @property
    def narrowness(self) -> tuple[int, ...]:
        """A sort key. If several patterns match, the one with the greatest key wins."""
        prefix = self.network.prefixlen if self.network else 0
        return self.is_exact, len(self.host.strip("*")), prefix, self.port is not None, len(self.path)

    def covers_host(self, host: str, ip: IpAddress | None = None) -> bool:
        """Whether the host matches. A name or glob is compared with `host`, and a network with the host's IP."""
        if self.network is None:
            return fnmatchcase(host, self.host)
        ip = ip or ip_of(identity(host))
        return ip is not None and any(
            same in self.network for same in (_LOOPBACK_IPS if ip in _LOOPBACK_IPS else (ip,))
        )

    def covers(self, address: Address, ip: IpAddress | None = None) -> bool:
        return (
            self.covers_host(address.host, ip)
            and self.port in (None, address.port or 443)
            and f"{address.path}/".startswith(f"{self.path}/")
        )

    def names(self, address: Address) -> bool:
        """Whether the pattern has exactly the host, port and path of `address`."""
        return (self.host, self.port, self.path) == (identity(address.host), address.port, address.path)


@dataclass(frozen=True, slots=True)
class Grant:
    """Permission to connect to matching private hosts."""

    pattern: Pattern
    plain_http: bool
    configured: bool = False
    """True if a configured or typed address gave the grant, not `internal`. `plain_http` then covers public IPs too."""

    @classmethod
    def parse(cls, text: str) -> Self:
        scheme, _, pattern = text.strip().rpartition("://")
        if scheme.lower() not in ("", "http", "https"):
            raise ValueError("it takes https:// or no scheme")
        parsed = Pattern.parse(pattern)
        if parsed.path:
            raise ValueError("it names hosts, and can have no path")
        return cls(parsed, scheme.lower() != "https")
