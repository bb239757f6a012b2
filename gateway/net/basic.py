"""Basic authentication (RFC 7617), from the `user:password` of a URL."""

import base64
from urllib.parse import unquote_to_bytes


def basic_credentials(userinfo: str) -> bytes:
    user, _, password = userinfo.partition(":")
    return b"Basic " + base64.b64encode(unquote_to_bytes(f"{user}:{password}"))


def basic_line(userinfo: str, header: bytes = b"Authorization") -> bytes:
    """Return the whole header line, or nothing if `userinfo` is empty."""
    return b"%b: %b\r\n" % (header, basic_credentials(userinfo)) if userinfo else b""
