"""Hosts, URLs and agents' addresses. Nothing here opens a connection."""

import pytest

from gateway.protocol.addresses import Address
from gateway.protocol.text import printable, quoted
from gateway.protocol.urls import Url, is_loopback, is_within, normal_host, shown
from gateway.protocol.versions import major_minor, spoken_as


@pytest.mark.parametrize(
    ("host", "spellings"),
    [
        ("a.example", ["A.Example", "a.example.", " a.example ", "ａ。example"]),
        ("xn--bcher-kva.example", ["bücher.example", "BÜCHER.example.", "XN--BCHER-KVA.example"]),
        ("example.xn--0xaakcn", ["example.σοφοσ", "example.ΣΟΦΟΣ"]),
        ("127.0.0.1", ["127.1", "0x7f.1", "0X7F000001", "2130706433", "0177.0.0.1", "127.0.0.1.", "１２７.0.0.1"]),
        ("2001:db8::a", ["[2001:DB8::A]", "[2001:db8:0:0:0:0:0:a]"]),
        ("my_service", ["My_Service"]),
    ],
)
def test_host_has_one_spelling(host, spellings):
    for spelling in spellings:
        assert normal_host(spelling) == Address.parse(spelling).host == host
        assert Url.parse(f"https://{spelling.strip()}/").host == host


@pytest.mark.parametrize(
    "host",
    ["", ".", "a..b", "a b", "a%2eb", "*.a", "a" * 64, "a." * 127 + "a", "1.2.3.4.5", "256.0.0.1", "a.1", "\ud83d.a",
     "[::1", "::1]", "[::1]x", "x[::1]", "[fe80::1%eth0]", "[v1.a]", "[1.2.3.4]"],
    ids=ascii,
)  # fmt: skip
def test_what_is_no_host_is_refused(host):
    for read in (normal_host, Address.parse, lambda host: Url.parse(f"https://{host}/")):
        with pytest.raises(ValueError):
            read(host)


def test_longest_host_is_allowed():
    longest = ".".join(["a" * 63] * 3 + ["a" * 61])
    assert normal_host(longest) == longest


@pytest.mark.parametrize(
    ("text", "origin", "target"),
    [
        ("https://a.example", "https://a.example", "/"),
        (" HTTPS://A.example:443/A/../b// ", "https://a.example", "/A/../b//"),
        ("http://a.example:/x", "http://a.example", "/x"),
        ("http://[::1]:443/a%2Fb?c=%20&d#e", "http://[::1]:443", "/a%2Fb?c=%20&d"),
        ("https://u:p@w@a.example:65535/é x?é", "https://a.example:65535", "/%C3%A9%20x?%C3%A9"),
    ],
)
def test_url_keeps_its_path_as_written(text, origin, target):
    url = Url.parse(text)
    assert (url.origin, url.target) == (origin, target)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a.example/a2a", "https://"),
        ("wss://a.example", "https://"),
        ("https:///a2a", "a host"),
        ("https://a.example:0", "port"),
        ("https://a.example:65536", "port"),
        ("https://a.example:secret", "port"),
        ("https://a.example/a\r\nb: c", "characters"),
        ("https://a.example\\@b.example", "characters"),
        ("https://a.example/" + "a" * 8000, "too long"),
    ],
    ids=lambda value: value[:30],
)
def test_what_is_no_url_is_refused_with_its_cause(text, cause):
    with pytest.raises(ValueError, match=cause) as raised:
        Url.parse(text)
    assert "secret" not in str(raised.value)


def test_url_as_text_has_no_password_or_query_value():
    url = Url.parse("https://me:secret@a.example/base/?key=secret").under("/card")
    assert str(url) == repr(url) == "https://a.example/base/card?key=..."
    assert (url.userinfo, url.target) == ("me:secret", "/base/card?key=secret")


@pytest.mark.parametrize(
    ("text", "safe"),
    [
        ("https://a.example:8/@me/a2a", "https://a.example:8/@me/a2a"),
        ("https://[::1]/a?to=me@secret&b=secret#secret", "https://[::1]/a?to=...&b=..."),
        ("https://a.example?secret&secret==&&a=1;b=secret", "https://a.example?...&...&a=..."),
        ("https://secret@a.example", "https://a.example"),
        ("redis://:secret@secret@a.example/0", "redis://a.example/0"),
        ("me:secret@a.example/a", "a.example/a"),
        ("//me:secret@a.example", "//a.example"),
        (" https:/me:secret@a.example", " https:/a.example"),
        ("https://me:" + "secret" * 500 + "@a.example", "https://a.example"),
        ("https://me:secret/secret@a.example", "https://..."),
        ("https://me:secret?secret@a.example", "https://..."),
        ("https://me:secret#secret@a.example", "https://..."),
        ("/next?token=secret", "/next?token=..."),
        ("https://a.example/\x1b[2J\n", "https://a.example/\\x1b[2J\\n"),
    ],
    ids=lambda value: value[:40],
)
def test_shown_url_has_no_password_or_query_value(text, safe):
    assert shown(text) == safe


def test_loopback_is_known_in_every_form():
    for host in ("localhost", "a.localhost", "127.0.0.1", "127.255.255.255", "::1", "::ffff:127.0.0.1"):
        assert is_loopback(host)
    for host in ("localhost.example", "notlocalhost", "128.0.0.0", "::2", "0.0.0.0"):
        assert not is_loopback(host)


def test_host_is_within_itself_and_its_parents_alone():
    for host, domain in (("a.example", "a.example"), ("b.c.a.example", "a.example"), ("::1", "localhost")):
        assert is_within(host, domain)
    for host, domain in (("ba.example", "a.example"), ("example", "a.example"), ("a.10.0.0.1", "10.0.0.1")):
        assert not is_within(host, domain)


@pytest.mark.parametrize(
    ("text", "address", "segment"),
    [
        ("A.example./", ("a.example", None, ""), "a.example"),
        ("a.example:65535", ("a.example", 65535, ""), "a.example:65535"),
        ("a.example/A2A/v1.0/", ("a.example", None, "/A2A/v1.0"), "a.example%2FA2A%2Fv1.0"),
        ("[::1]:1/@é", ("::1", 1, "/@é"), "%5B::1%5D:1%2F%40%C3%A9"),
    ],
)
def test_address_is_one_segment(text, address, segment):
    assert (Address.parse(text), Address.parse(text).segment) == (address, segment)


def test_address_gives_its_url():
    assert str(Address.parse("[::1]:8/é").url("http")) == "http://[::1]:8/%C3%A9"


@pytest.mark.parametrize(
    ("cause", "texts"),
    [
        ("no scheme", ["https://a.example", "me@a.example", "a.example:", "a.example:x", "a.example\n", "/a", "::1"]),
        ("port", ["a.example:0", "a.example:65536"]),
        ("path", [f"a.example/{path}" for path in ("..", "a/../b", "./a", "a/.", "a//b", "a?b", "a#b", "%2e", "a b")]),
        ("host", ["a.example?b", "a.example#b", "a.example\\b"]),
    ],
)
def test_what_is_no_address_is_refused_with_its_cause(cause, texts):
    for text in texts:
        with pytest.raises(ValueError, match=cause):
            Address.parse(text)


def test_address_is_allowed_up_to_512_characters():
    assert len(str(Address.parse("a/" + "b" * 510))) == 512
    with pytest.raises(ValueError, match="longer than 512"):
        Address.parse("a/" + "b" * 511)


@pytest.mark.parametrize(
    ("version", "spoken", "spellings"),
    [
        ("0.3", "0.3", ["0.3", "0.3.0", " v0.3.26 ", "0.3.x", 0.3, "0.3.0-1"]),
        ("0.2", "0.3", ["0.2.5"]),
        ("1.0", "1.0", ["1", 1, 1.0, "V1", "1.0.1", "1.00", "1.0.0-rc.1", "1.0rc1", "1.0.0+20270102"]),
        ("1.12", "1.0", ["1.12"]),
        ("1.x", "1.0", ["1.X"]),
        ("0.1", None, ["0.1.0"]),
        ("0.30", None, ["0.30"]),
        ("10.0", None, ["10.0"]),
    ],
)
def test_versions_compare_by_major_and_minor(version, spoken, spellings):
    assert {major_minor(spelling) for spelling in spellings} == {version}
    assert spoken_as(version) == spoken


@pytest.mark.parametrize("stated", ["", "latest", "2025-06-18", "25-06-18", "١.٠", None, True, ["1.0"]])
def test_what_is_no_version_number_is_none(stated):
    assert major_minor(stated) is None


def test_text_of_others_becomes_one_bounded_line():
    assert printable("é\r\n\x1b\u202e\ud83d") == r"é\r\n\x1b\u202e\ud83d"
    assert (quoted("abc", 3), quoted("abcd", 3)) == ('"abc"', '"abc..."')
