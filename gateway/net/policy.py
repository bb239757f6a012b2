"""Where the gateway may connect. The rules are pure, and are applied to the IP address that is dialled."""

import shlex
from dataclasses import dataclass, replace
from enum import Enum
from ipaddress import IPv4Address, ip_network

from gateway.config.patterns import Grant, Pattern
from gateway.protocol.addresses import Address
from gateway.protocol.errors import GatewayError, Reason
from gateway.protocol.urls import IpAddress, Url, bracketed


class Zone(Enum):
    PUBLIC = "a public address"
    PRIVATE = "a private or reserved address"
    FORBIDDEN = "a link-local, metadata, multicast or unspecified address"


# The first match decides. `ipaddress.is_global` is not used, because its answers differ between Python releases.
_ZONES = [
    (ip_network(network), zone)
    for zone, networks in (
        (
            Zone.FORBIDDEN,
            (
                *("0.0.0.0/8", "::/128"),  # this host, RFC 1122 and 4291
                *("169.254.0.0/16", "fe80::/10"),  # link-local, RFC 3927 and 4291
                *("224.0.0.0/4", "255.255.255.255/32", "ff00::/8"),  # multicast and broadcast, RFC 5771, 919, 4291
                # The metadata services of AWS, Google, Alibaba, Azure and Oracle that lie outside link-local.
                *("fd00:ec2::254/128", "fd20:ce::254/128", "100.100.100.200/32", "168.63.129.16/32", "192.0.0.192/32"),
            ),
        ),
        (
            Zone.PRIVATE,
            (
                *("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16"),  # RFC 1918
                *("127.0.0.0/8", "100.64.0.0/10", "240.0.0.0/4"),  # loopback; shared, RFC 6598; reserved, RFC 1112
                *("192.0.0.0/24", "2001::/23", "192.88.99.0/24"),  # protocol assignments, RFC 6890; relays, RFC 7526
                *("192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24"),  # documentation, RFC 5737
                *("2001:db8::/32", "3fff::/20", "198.18.0.0/15"),  # documentation, RFC 3849, 9637; benchmarks, RFC 2544
            ),
        ),
        (Zone.PUBLIC, ("0.0.0.0/0", "2000::/3")),
    )
    for network in networks
]
# IPv6 ranges that stand for an IPv4 address, with the number of bits to its right: mapped, NAT64, 6to4.
_EMBEDDING = [(ip_network("::ffff:0:0/96"), 0), (ip_network("64:ff9b::/96"), 0), (ip_network("2002::/16"), 80)]


def _unwrapped(ip: IpAddress) -> IpAddress:
    return next((IPv4Address(int(ip) >> shift & 0xFFFFFFFF) for network, shift in _EMBEDDING if ip in network), ip)


def zone_of(ip: IpAddress) -> Zone:
    ip = _unwrapped(ip)
    return next((zone for network, zone in _ZONES if ip in network), Zone.PRIVATE)


def internal_flag(host: str, *, https: bool = False) -> str:
    """The `--internal` flag that allows this host, quoted for a shell."""
    return "--internal " + shlex.quote(("https://" if https else "") + bracketed(host))


@dataclass(frozen=True, slots=True)
class Policy:
    grants: tuple[Grant, ...] = ()
    deny: tuple[Pattern, ...] = ()
    public_only: bool = False
    """True if a public host's card or redirect gave the URL. No grant then allows a private address."""

    def granting(self, *urls: Url | None) -> "Policy":
        """Return a policy that also allows the hosts of these configured URLs."""
        grants = [Grant(Pattern.of(url.host), url.scheme == "http", configured=True) for url in urls if url]
        return replace(self, grants=(*self.grants, *grants)) if grants else self

    def after(self, zone: Zone) -> "Policy":
        """Return the policy for a URL that came from a card or a redirect of a host in `zone`."""
        return replace(self, public_only=True) if zone is Zone.PUBLIC else self

    def grants_for(self, host: str, port: int | None, ip: IpAddress | None = None) -> list[Grant]:
        return [grant for grant in self.grants if grant.pattern.covers(Address(host, port), ip)]

    def check(self, url: Url, ip: IpAddress | None) -> Zone:
        """Raise `blocked` unless `url` may be reached at `ip`. Behind a proxy the address can be unknown."""

        def blocked(problem: str, hint: str = "") -> GatewayError:
            return GatewayError(Reason.BLOCKED, f"{url.origin} {problem}.", hint, url=url.origin, problem=problem)

        spellings = (ip, ip and _unwrapped(ip))
        if any(pattern.covers(Address(url.host, url.port), one) for pattern in self.deny for one in spellings):
            raise blocked("is on the deny list", "Remove it from the setting deny.")
        grants = self.grants_for(url.host, url.port, ip)
        # An unknown IP counts as private only if `internal` matches, since a configured URL may well be public.
        zone = zone_of(ip) if ip else Zone.PUBLIC if all(grant.configured for grant in grants) else Zone.PRIVATE
        if zone is Zone.FORBIDDEN:
            raise blocked(f"is at {zone.value}, which no setting allows")
        if zone is Zone.PUBLIC:
            if url.scheme == "http" and not any(grant.configured and grant.plain_http for grant in grants):
                hint = "Use https, or name the http URL yourself: --agent NAME=URL, or the setting endpoint."
                raise blocked("is plain http to a public address", hint)
        elif self.public_only:
            hint = "If that is meant, set it as the agent's endpoint or card_url."
            raise blocked(f"is at {zone.value}, and a public host cannot lead there", hint)
        elif not any(grant.plain_http or url.scheme == "https" for grant in grants):
            if url.scheme == "http" or (ip and ip.is_loopback):
                hint = f"To allow it, pass {internal_flag(url.host)} (setting: internal)."
            else:
                secure, plain = internal_flag(url.host, https=True), internal_flag(url.host)
                hint = f"To allow it, pass {secure}, or {plain} for plain http (setting: internal)."
            raise blocked(f"is at {zone.value}" + (", allowed only over https" if grants else ""), hint)
        return zone
