"""The types of settings' values. No message here repeats a value, which might be a secret."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar

from pydantic import AfterValidator, BeforeValidator, PlainValidator, SecretStr

from gateway.config.patterns import Grant, Pattern
from gateway.protocol.addresses import Address
from gateway.protocol.bindings.dialect import Dialect
from gateway.protocol.dialects import DIALECTS
from gateway.protocol.text import quoted
from gateway.protocol.urls import Url, bracketed, is_loopback, normal_host

T = TypeVar("T")
FILE_REFERENCE = "file:"
# The gateway frames each request itself.
_OWN_HEADERS = frozenset({"host", "content-length", "content-type", "transfer-encoding", "connection", "a2a-version"})


class Listener(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Listener":
        host, colon, port = text.rpartition(":")
        if re.fullmatch(r"[0-9]{1,5}", port) and int(port) <= 65535:
            with suppress(ValueError):
                return cls(normal_host(host) if host else "0.0.0.0" if colon else "127.0.0.1", int(port))
        raise ValueError("it must be HOST:PORT, such as 127.0.0.1:8080")

    @property
    def is_loopback(self) -> bool:
        return is_loopback(self.host)

    def as_dialled(self) -> "Listener":
        """An address at which this machine reaches the listener."""
        return self._replace(host={"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host))

    def __str__(self) -> str:
        return f"{bracketed(self.host)}:{self.port}"


class Rate(NamedTuple):
    amount: int
    seconds: int

    @classmethod
    def parse(cls, text: str) -> "Rate":
        units = {"second": 1, "minute": 60, "hour": 3600, "day": 86400}
        match = re.fullmatch(rf"([1-9][0-9]*) *(?:/|per) *([1-9][0-9]*)? *({'|'.join(units)})s?", text.lower())
        if not match:
            raise ValueError("it must be a rate such as 100/second, 600/minute, 60/hour or 1000/day")
        return cls(int(match[1]), int(match[2] or 1) * units[match[3]])

    def __str__(self) -> str:
        return f"{self.amount} in {self.seconds} s"


def quoted_key(key: object) -> str:
    """Quote a key, but hide what follows a colon or `=`. YAML reads `{key:secret}`, with no space, as one key."""
    return quoted(re.sub(r"([:=]).+", r"\1...", str(key), flags=re.DOTALL))


def no_twins(pairs: Iterable[tuple[object, object]], problem: str) -> None:
    """Raise ValueError if two names stand for the same thing. Each pair is a thing and its name."""
    seen: dict[object, object] = {}
    for thing, name in pairs:
        if thing in seen:
            raise ValueError(f"{quoted(seen[thing])} and {quoted(name)} {problem}")
        seen[thing] = name


def _parsed(parse: Callable[[str], Any]) -> PlainValidator:
    def validate(value: Any) -> Any:
        if value is None:
            raise ValueError("it is empty")
        if type(value) not in (str, int):
            raise ValueError("it must be a single value, not a list or a mapping")
        return parse(str(value).strip())

    return PlainValidator(validate)


def _public_address(text: str) -> Listener:
    """Unlike an address to listen on, it can leave neither its host nor its port open."""
    with suppress(ValueError):
        address = Listener.parse(text)
        if ":" in text and address.port and address == address.as_dialled():
            return address
    raise ValueError("it must be the HOST:PORT that callers connect to, such as gateway.example.com:443")


def _dereferenced(text: str) -> str:
    if not text.startswith(FILE_REFERENCE):
        return text
    path = Path(text.removeprefix(FILE_REFERENCE).strip())
    try:
        return path.read_text("utf-8-sig").strip()
    except OSError as error:
        raise ValueError(f"{path} cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text") from None


def _secret(text: str) -> SecretStr:
    secret = _dereferenced(text)
    if not secret or not secret.isprintable():
        raise ValueError("it is empty, or holds a line break or another control character")
    return SecretStr(secret)


def _store_url(text: str) -> SecretStr:
    secret = _secret(text)
    if not re.fullmatch(r"(?:valkey|redis)s?://[^/]+(?:/[0-9]*)?(?:\?.*)?", secret.get_secret_value()):
        raise ValueError("it must be a URL such as valkey://host:6379/0 (also valkeys, redis, rediss)")
    return secret


def proxy_url(text: str) -> Url:
    url = Url.parse(text if "://" in text else f"http://{text}")
    if url.scheme != "http":
        raise ValueError("a proxy is reached over http://, and tunnels TLS to the agent")
    return url


def _dialect(text: str) -> Dialect:
    if text.lower() not in DIALECTS:
        raise ValueError(f"it must be one of {', '.join(DIALECTS)}")
    return DIALECTS[text.lower()]


def _header_name(text: str) -> str:
    if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", text, re.ASCII):
        raise ValueError(f"{quoted_key(text)} is no valid header name")
    if text.lower() in _OWN_HEADERS:
        raise ValueError(f"the gateway sets {text} itself")
    return text


def _header_names(headers: Any) -> Any:
    """Check the names before the values, because an error about a value would show a bad name in full."""
    if type(headers) is dict:
        no_twins(((_header_name(str(name).strip()).lower(), name) for name in headers), "are the same header")
    return headers


def _existing_file(path: Path) -> Path:
    if not path.is_file():
        raise ValueError(f"{path} is not a file")
    return path


def _split(value: Any) -> Any:
    if type(value) is str:
        value = value.split(",")
    return [item for item in value if item is not None and str(item).strip()] if type(value) is list else value


Many = Annotated[tuple[T, ...], BeforeValidator(_split)]
Word = BeforeValidator(lambda value: value.strip().lower() if type(value) is str else value)

AgentName = Annotated[str, _parsed(lambda text: str(Address.parse(text)))]
File = Annotated[Path, AfterValidator(_existing_file)]
GrantValue = Annotated[Grant, _parsed(Grant.parse)]
HeaderName = Annotated[str, _parsed(_header_name)]
DialectValue = Annotated[Dialect, _parsed(_dialect)]
ListenerValue = Annotated[Listener, _parsed(Listener.parse)]
PatternValue = Annotated[Pattern, _parsed(Pattern.parse)]
ProxyUrl = Annotated[Url, _parsed(lambda text: proxy_url(_dereferenced(text)))]
PublicAddress = Annotated[Listener, _parsed(_public_address)]
RateValue = Annotated[Rate, _parsed(Rate.parse)]
Secret = Annotated[SecretStr, _parsed(_secret)]
Headers = Annotated[dict[HeaderName, Secret], BeforeValidator(_header_names)]
StoreUrl = Annotated[SecretStr, _parsed(_store_url)]
Text = Annotated[str, _parsed(_dereferenced)]
UrlValue = Annotated[Url, _parsed(lambda text: Url.parse(_dereferenced(text)))]
