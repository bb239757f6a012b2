"""How a caller names an agent: `host[:port][/path]`, or a configured name."""

import re
from typing import NamedTuple
from urllib.parse import quote

from gateway.protocol.urls import Url, bracketed, normal_host

MAX_ADDRESS_CHARACTERS = 512
_ADDRESS = re.compile(r"(\[[^\]/]*\]|[^:/@]+)(?::([0-9]{1,5}))?(/.*)?", re.DOTALL)
_UNSAFE_PATH = re.compile(r"[?#%\\\s]|/(?:/|\.\.|\.(?:/|$))")


class Address(NamedTuple):
    host: str
    port: int | None = None
    path: str = ""

    @classmethod
    def parse(cls, text: str) -> "Address":
        """Raises ValueError, with the cause."""
        host, port, path = split_address(text)
        try:
            return cls(normal_host(host), port, path)
        except ValueError:
            raise ValueError("its host is no valid name or IP address") from None

    def url(self, scheme: str) -> Url:
        return Url.parse(f"{scheme}://{self}")

    @property
    def segment(self) -> str:
        """As it stands in the gateway's URLs."""
        return quote(str(self), safe=":")

    def __str__(self) -> str:
        return bracketed(self.host) + (f":{self.port}" if self.port else "") + self.path


def split_address(text: str) -> tuple[str, int | None, str]:
    """Host as written, port and path."""
    if len(text) > MAX_ADDRESS_CHARACTERS:
        raise ValueError(f"it is longer than {MAX_ADDRESS_CHARACTERS} characters")
    if not (match := _ADDRESS.fullmatch(text.strip(" "))) or not text.isprintable():
        raise ValueError("it is not of the form host[:port][/path], with no scheme")
    port, path = int(match[2]) if match[2] else None, (match[3] or "").rstrip("/")
    if port is not None and not 0 < port < 65536:
        raise ValueError("its port is not from 1 to 65535")
    if _UNSAFE_PATH.search(path):
        raise ValueError('its path holds ?, #, %, \\, a space, or an empty, "." or ".." segment')
    return match[1], port, path
