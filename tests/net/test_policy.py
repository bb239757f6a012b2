"""The address policy, as tables. No connection is made and no name server is asked."""

import asyncio
import socket
from ipaddress import ip_address, ip_network

import pytest

from gateway.config.patterns import Grant, Pattern
from gateway.net import dns
from gateway.net.dialer import Dialer, Origin
from gateway.net.dns import Dns
from gateway.net.errors import EgressError
from gateway.net.policy import Policy, Zone, zone_of
from gateway.protocol.errors import GatewayError
from gateway.protocol.urls import Url

PUBLIC, PRIVATE, FORBIDDEN = Zone.PUBLIC, Zone.PRIVATE, Zone.FORBIDDEN
OUTSIDE = "93.184.215.14"
PROXY = Url.parse("http://proxy.test:3128")

# Each range with the zone of the address before it, its own, and that of the address after it.
RANGES = [
    ("0.0.0.0/8", None, FORBIDDEN, PUBLIC),
    ("10.0.0.0/8", PUBLIC, PRIVATE, PUBLIC),
    ("100.64.0.0/10", PUBLIC, PRIVATE, PUBLIC),
    ("100.100.100.200/32", PRIVATE, FORBIDDEN, PRIVATE),
    ("127.0.0.0/8", PUBLIC, PRIVATE, PUBLIC),
    ("168.63.129.16/32", PUBLIC, FORBIDDEN, PUBLIC),
    ("169.254.0.0/16", PUBLIC, FORBIDDEN, PUBLIC),
    ("172.16.0.0/12", PUBLIC, PRIVATE, PUBLIC),
    ("192.0.0.0/24", PUBLIC, PRIVATE, PUBLIC),
    ("192.0.0.192/32", PRIVATE, FORBIDDEN, PRIVATE),
    ("192.0.2.0/24", PUBLIC, PRIVATE, PUBLIC),
    ("192.88.99.0/24", PUBLIC, PRIVATE, PUBLIC),
    ("192.168.0.0/16", PUBLIC, PRIVATE, PUBLIC),
    ("198.18.0.0/15", PUBLIC, PRIVATE, PUBLIC),
    ("198.51.100.0/24", PUBLIC, PRIVATE, PUBLIC),
    ("203.0.113.0/24", PUBLIC, PRIVATE, PUBLIC),
    ("224.0.0.0/4", PUBLIC, FORBIDDEN, PRIVATE),
    ("255.255.255.255/32", PRIVATE, FORBIDDEN, None),
    ("::/128", None, FORBIDDEN, PRIVATE),
    ("::1/128", FORBIDDEN, PRIVATE, PRIVATE),
    ("64:ff9b:1::/48", PRIVATE, PRIVATE, PRIVATE),
    ("100::/64", PRIVATE, PRIVATE, PRIVATE),
    ("2000::/16", PRIVATE, PUBLIC, PRIVATE),
    ("2001::/23", PUBLIC, PRIVATE, PUBLIC),
    ("2001:db8::/32", PUBLIC, PRIVATE, PUBLIC),
    ("3fff::/20", PUBLIC, PRIVATE, PUBLIC),
    ("4000::/2", PUBLIC, PRIVATE, PRIVATE),
    ("fc00::/7", PRIVATE, PRIVATE, PRIVATE),
    ("fd00:ec2::254/128", PRIVATE, FORBIDDEN, PRIVATE),
    ("fd20:ce::254/128", PRIVATE, FORBIDDEN, PRIVATE),
    ("fe80::/10", PRIVATE, FORBIDDEN, PRIVATE),
    ("ff00::/8", PRIVATE, FORBIDDEN, None),
]


def embeddings(ip):
    """Mapped, NAT64 and 6to4."""
    if ip.version == 6:
        return []
    return [ip_address(f"::ffff:{ip}"), ip_address(f"64:ff9b::{ip}"), ip_address("2002::1") + (int(ip) << 80)]


@pytest.mark.parametrize(("cidr", "before", "within", "after"), RANGES)
def test_zone_at_both_ends_of_a_range_and_just_outside(cidr, before, within, after):
    first, last = ip_network(cidr)[0], ip_network(cidr)[-1]
    for ip, zone in ((before and first - 1, before), (first, within), (last, within), (after and last + 1, after)):
        if zone:
            assert {zone_of(form) for form in (ip, *embeddings(ip))} == {zone}, ip


def policy(internal="", deny="", configured="", public_only=False):
    made = Policy(tuple(map(Grant.parse, internal.split())), tuple(map(Pattern.parse, deny.split())), public_only)
    return made.granting(*map(Url.parse, configured.split()))


def verdict(rules, url, ip):
    try:
        return rules.check(Url.parse(url), ip and ip_address(ip))
    except GatewayError as error:
        assert error.reason == "blocked"
        return error.message


@pytest.mark.parametrize(
    ("rules", "url", "ip", "expected"),
    [
        (policy(), "https://a.example", OUTSIDE, PUBLIC),
        (policy(), "http://a.example", OUTSIDE, "plain http to a public address"),
        (policy(), "https://a.svc", "10.0.0.1", "pass --internal https://a.svc, or --internal a.svc for plain http"),
        (policy(), "http://a.svc", "10.0.0.1", "pass --internal a.svc (setting: internal)"),
        (policy(), "https://localhost", "127.0.0.1", "pass --internal localhost (setting: internal)"),
        (policy(), "https://[fd00::1]", "fd00::1", "pass --internal 'https://[fd00::1]', or --internal '[fd00::1]'"),
        (policy("https://[fd00::1]"), "https://[fd00::1]", "fd00::1", PRIVATE),
        (policy("*.svc"), "http://a.b.svc:81", "10.0.0.1", PRIVATE),
        (policy("*.svc"), "https://a.svc", "10.0.0.1", PRIVATE),
        (policy("*.svc"), "http://a.svc", OUTSIDE, "plain http to a public address"),
        (policy("*.svc"), "https://a.svc.example", "10.0.0.1", "private or reserved"),
        (policy("*.svc"), "https://asvc", "10.0.0.1", "private or reserved"),
        (policy("https://*.svc"), "https://a.svc", "10.0.0.1", PRIVATE),
        (policy("https://*.svc"), "http://a.svc", "10.0.0.1", "allowed only over https"),
        (policy("a.svc:81"), "http://a.svc:81", "10.0.0.1", PRIVATE),
        (policy("a.svc:81"), "http://a.svc:82", "10.0.0.1", "private or reserved"),
        (policy("10.1.0.0/16"), "http://a.svc", "10.1.255.255", PRIVATE),
        (policy("10.1.0.0/16"), "http://a.svc", "10.2.0.0", "private or reserved"),
        (policy("localhost"), "http://[::1]", "::1", PRIVATE),
        (policy("::1"), "http://127.0.0.1", "127.0.0.1", PRIVATE),
        (policy("::1/128"), "http://localhost", "::1", PRIVATE),
        (policy("127.0.0.1"), "http://localhost", "::1", PRIVATE),
        (policy("localhost"), "http://127.0.0.2", "127.0.0.2", "private or reserved"),
        (policy("* 0.0.0.0/0"), "http://a.svc", "169.254.0.1", "which no setting allows"),
        (policy(configured="http://a.svc"), "http://a.svc", "fe80::1", "which no setting allows"),
        # Configured URLs, which token URLs are too.
        (policy(configured="http://a.example"), "http://a.example", OUTSIDE, PUBLIC),
        (policy(configured="http://a.svc"), "http://a.svc:81", "10.0.0.1", PRIVATE),
        (policy(configured="https://a.svc"), "http://a.svc", "10.0.0.1", "allowed only over https"),
        (policy(configured="http://a.svc"), "http://b.svc", "10.0.0.1", "private or reserved"),
        # Where a public card or redirect leads.
        (policy("*").after(PUBLIC), "https://a.svc", "10.0.0.1", "a public host cannot lead there"),
        (policy("*").after(PUBLIC).after(PRIVATE), "https://a.svc", "10.0.0.1", "a public host cannot lead there"),
        (policy("*").after(PUBLIC), "https://b.example", OUTSIDE, PUBLIC),
        (policy("*").after(PRIVATE), "https://a.svc", "10.0.0.1", PRIVATE),
        (policy("*", deny="*.svc"), "https://a.svc", "10.0.0.1", "Remove it from the setting deny"),
        (policy(deny="93.184.0.0/16"), "https://a.example", OUTSIDE, "deny list"),
        (policy(deny="93.184.0.0/16"), "https://a.example", f"64:ff9b::{OUTSIDE}", "deny list"),
        (policy(deny="a.example:8443"), "https://a.example", OUTSIDE, PUBLIC),
        (policy("*", deny="::/0"), "http://[::1]", "::1", "deny list"),
        # Behind a proxy, with a name that only the proxy can resolve.
        (policy(), "https://a.example", None, PUBLIC),
        (policy(configured="https://a.example"), "https://a.example", None, PUBLIC),
        (policy("*.svc"), "https://a.svc", None, PRIVATE),
        (policy("*.svc").after(PUBLIC), "https://a.svc", None, "a public host cannot lead there"),
        (policy(deny="*.example"), "https://a.example", None, "deny list"),
    ],
)
def test_verdict(rules, url, ip, expected):
    found = verdict(rules, url, ip)
    assert found is expected if isinstance(expected, Zone) else expected in found


def dialer(*answers):
    """Its look-ups get these answers in turn, and then the last one for ever."""
    answers = list(answers)

    async def lookup(host):
        answer = answers.pop(0) if len(answers) > 1 else answers[0]
        if isinstance(answer, Exception):
            raise answer
        return answer

    return Dialer(Dns(lookup))


async def allowed(dialer, url, rules=None, proxy=None):
    return [ip and str(ip) for ip in await dialer.allowed(Origin(Url.parse(url), rules or Policy(), None, proxy, 5))]


SPELLINGS = """
    127.1 127.0.1 2130706433 0x7f000001 0X7F.1 0177.0.0.1 127.0.0.1. 127.000.000.001 １２７.０.０.１ 127。0。0。1
    [::ffff:127.0.0.1] [::FFFF:7f00:1] [0:0:0:0:0:0:0:1] [::127.0.0.1] [64:ff9b::7f00:1] [2002:7f00:1::]
    0 [::] a.example@127.0.0.1
"""


@pytest.mark.parametrize("host", SPELLINGS.split())
async def test_odd_spelling_of_an_ip_is_judged_as_that_ip(host):
    with pytest.raises(GatewayError, match=r"^blocked: "):
        await allowed(dialer([OUTSIDE]), f"https://{host}/")


async def test_name_is_judged_again_when_its_answer_changes(monkeypatch):
    monkeypatch.setattr(dns, "_REMEMBER_SECONDS", 0)
    changing = dialer([OUTSIDE], ["10.0.0.1"])
    assert await allowed(changing, "https://a.example") == [OUTSIDE]
    with pytest.raises(GatewayError, match="private or reserved"):
        await allowed(changing, "https://a.example")


async def test_only_the_allowed_addresses_of_a_name_are_left_to_dial():
    mixed = dialer(["10.0.0.1", "::ffff:10.0.0.2", "fe80::1%eth0", OUTSIDE, OUTSIDE])
    assert await allowed(mixed, "https://a.example") == [OUTSIDE]
    assert await allowed(mixed, "http://a.example", policy("10.0.0.0/8")) == ["10.0.0.1", "10.0.0.2"]
    with pytest.raises(GatewayError, match="private or reserved"):
        await allowed(mixed, "https://a.example", proxy=PROXY)  # a proxy could pick any of them


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (socket.gaierror(socket.EAI_NONAME, "Name or service not known"), "Name or service not known"),
        (TimeoutError(), "DNS gave no answer in 5 s"),
        ([], "DNS lists none"),
    ],
)
async def test_name_with_no_address_is_left_to_a_proxy_if_there_is_one(answer, words):
    with pytest.raises(EgressError, match=f"has no address: {words}"):
        await allowed(dialer(answer), "https://a.example")
    assert await allowed(dialer(answer), "https://a.example", proxy=PROXY) == [None]


async def test_simultaneous_look_ups_of_a_name_are_one():
    once = dialer([OUTSIDE], OSError())
    assert await asyncio.gather(*(allowed(once, "https://a.example") for _ in range(5))) == [[OUTSIDE]] * 5


async def test_system_resolver_is_used_by_default(monkeypatch):
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *_: [(2, 1, 6, "", ({"a.svc": "10.0.0.1"}[host], 0))])
    resolver = Dns()
    assert await resolver.addresses("a.svc", 5) == [ip_address("10.0.0.1")]
    await resolver.close()


@pytest.mark.parametrize(
    ("listener", "url", "refused"),
    [
        ("127.0.0.1", "http://127.0.0.1:8080", True),
        ("127.0.0.1", "http://alias.svc:8080", True),
        ("127.0.0.1", "http://[::ffff:127.0.0.1]:8080", True),
        ("127.0.0.1", "http://127.0.0.1:8081", False),
        ("127.0.0.1", "http://127.0.0.2:8080", False),
        ("0.0.0.0", "http://127.0.0.2:8080", True),
        ("0.0.0.0", "http://203.0.113.7:8080", False),
    ],
)
async def test_own_listeners_are_refused_whatever_is_internal(listener, url, refused):
    own = dialer(["127.0.0.1"])
    own.add_listener(listener, 8080)
    if refused:
        with pytest.raises(GatewayError, match="is this gateway itself"):
            await allowed(own, url, policy("*"))
    else:
        assert await allowed(own, url, policy("*"))


@pytest.mark.parametrize(
    ("rules", "answer", "scheme"),
    [
        (policy(), ["10.0.0.1"], "https"),
        (policy("*.svc"), ["10.0.0.1"], "http"),
        (policy("*.svc"), [OUTSIDE], "https"),
        (policy("*.svc"), OSError(), "https"),
        (policy("https://*.svc"), ["10.0.0.1"], "https"),
        (policy("10.0.0.0/8"), ["10.0.0.1"], "http"),
        (policy("10.0.0.0/8"), ["172.16.0.1"], "https"),
        (policy("*.svc https://a.svc"), ["10.0.0.1"], "https"),
        (policy("https://*.svc a.svc"), ["10.0.0.1"], "http"),
        (policy("a.svc https://a.svc"), ["10.0.0.1"], "https"),
        (policy("10.0.0.0/8 https://*.svc"), ["10.0.0.1"], "https"),
        (policy("10.0.0.0/8", configured="https://a.svc"), ["10.0.0.1"], "http"),
    ],
)
async def test_narrowest_internal_pattern_picks_the_scheme(rules, answer, scheme):
    assert await dialer(answer).scheme_for("a.svc", None, rules, 5) == scheme
