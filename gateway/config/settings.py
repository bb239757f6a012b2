"""Every setting, with its default."""

from difflib import get_close_matches
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, SecretStr, field_validator, model_validator

from gateway.config.patterns import Pattern
from gateway.config.values import (
    FILE_REFERENCE,
    AgentName,
    DialectValue,
    File,
    GrantValue,
    HeaderName,
    Headers,
    Listener,
    ListenerValue,
    Many,
    PatternValue,
    ProxyUrl,
    PublicAddress,
    Rate,
    RateValue,
    Secret,
    StoreUrl,
    Text,
    UrlValue,
    Word,
    no_twins,
    quoted_key,
)
from gateway.protocol.bindings import grpc
from gateway.protocol.quirks import BytesEncoding
from gateway.protocol.urls import grpc_url

MIB = 1 << 20
_MIN_SEAL_KEY_LENGTH = 32
Count = Annotated[int, Field(gt=0)]
Seconds = Annotated[float, Field(gt=0, le=7 * 86400)]


def normal_key(key: object) -> str:
    return str(key).strip().lower().replace("-", "_")


def agent_key(name: object) -> object:
    """The same for every spelling of a key under `agents`."""
    try:
        return Pattern.parse(str(name))
    except ValueError:
        return name  # the key's own validation will say what is wrong


class Section(BaseModel):
    """A mapping of settings. Keys ignore case, an empty value means the default, and an unknown key is an error."""

    model_config = ConfigDict(frozen=True, str_strip_whitespace=True, hide_input_in_errors=True, defer_build=True)
    # Left empty, one of these could mean everything or nothing.
    _never_empty: ClassVar[tuple[str, ...]] = ()

    @model_validator(mode="before")
    @classmethod
    def _tidy_keys(cls, given: Any) -> Any:
        if given is None:
            return {}
        if type(given) is not dict:
            return given
        no_twins(((normal_key(key), key) for key in given), "are the same key")
        tidy = {normal_key(key): value.strip() if type(value) is str else value for key, value in given.items()}
        for key, value in tidy.items():
            if key not in cls.model_fields:
                nearest = get_close_matches(key, cls.model_fields, n=1, cutoff=0.5)
                advice = f'did you mean "{nearest[0]}"?' if nearest else f"the keys are {', '.join(cls.model_fields)}"
                raise ValueError(f"unknown key {quoted_key(key)}; {advice}")
            if value in (None, "") and key in cls._never_empty:
                raise ValueError(f'"{key}" is empty; write [] for none, or leave the key out for all')
        return {key: value for key, value in tidy.items() if value not in (None, "")}

    def given(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.model_fields_set}


class AgentLimits(Section):
    """The limits that can differ by agent."""

    max_card_bytes: Count = MIB
    max_body_bytes: Count = 32 * MIB
    max_json_depth: Annotated[int, Field(ge=16, le=240)] = 200  # orjson cannot write beyond 255
    max_json_values: Count = 1_000_000
    max_calls_per_agent: Count = 10_000
    connect_timeout_seconds: Seconds = 5
    card_timeout_seconds: Seconds = 10
    call_timeout_seconds: Seconds = 600
    stream_idle_seconds: Seconds = 600
    keepalive_seconds: Seconds = 15


class Limits(AgentLimits):
    max_buffered_bytes: Count = 256 * MIB
    max_calls: Count = 20_000
    card_cache_bytes: Count = 64 * MIB
    caller_timeout_seconds: Seconds = 75
    drain_seconds: Annotated[float, Field(ge=0, le=86400)] = 25
    validations: RateValue = Rate(60, 3600)


class OAuth2(Section):
    token_url: UrlValue
    client_id: Text
    client_secret: Secret
    scopes: Many[str] = ()
    audience: Text | None = None
    auth_method: Annotated[Literal["basic", "post"], Word] = "basic"


class Tls(Section):
    ca_file: File | None = None
    cert_file: File | None = None
    key_file: File | None = None

    @model_validator(mode="after")
    def _key_needs_certificate(self) -> Self:
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        return self


class AgentSettings(Section):
    url: UrlValue | None = None
    card_url: UrlValue | None = None
    card_file: File | None = None
    endpoint: UrlValue | None = None
    dialect: DialectValue | None = None
    use_card_origin: bool = False
    headers: Headers = Field(default_factory=dict)
    card_headers: Headers = Field(default_factory=dict)
    oauth2: OAuth2 | None = None
    tls: Tls = Tls.model_construct()
    proxy: ProxyUrl | None = None
    trusted_hosts: Many[PatternValue] = ()
    forward_headers: Many[HeaderName] = ()
    signing_keys: File | None = None
    push: Annotated[Literal["auto", "relay", "direct", "refuse"], Word] = "auto"
    rest03_bytes: Annotated[BytesEncoding | None, Word] = None
    shared_tasks: bool = False
    normalize: bool = False
    limits: AgentLimits = AgentLimits.model_construct()

    @model_validator(mode="before")
    @classmethod
    def _read_grpc_endpoint(cls, given: Any) -> Any:
        """With a gRPC dialect, the endpoint may be written as gRPC addresses are."""
        keys = {normal_key(key): key for key in given} if type(given) is dict else {}
        if not ("dialect" in keys and str(given[keys["dialect"]]).strip().lower().startswith("grpc")):
            if "endpoint" in keys and str(given[keys["endpoint"]]).strip().lower().startswith(("grpc:", "grpcs:")):
                raise ValueError("a gRPC endpoint needs dialect: grpc-1.0 or grpc-0.3")
            return given
        endpoint = given.get(keys.get("endpoint"))
        is_address = type(endpoint) is str and endpoint.strip() and not endpoint.startswith(FILE_REFERENCE)
        return given | {keys["endpoint"]: grpc_url(endpoint.strip())} if is_address else given

    @model_validator(mode="after")
    def _no_rivals(self) -> Self:
        if self.card_url and self.card_file:
            raise ValueError("give card_url or card_file, not both")
        if self.oauth2 and "authorization" in map(str.lower, [*self.headers, *self.card_headers]):
            raise ValueError("give oauth2 or an Authorization header, not both")
        return self

    @property
    def secrets(self) -> list[str]:
        """The names of the secret settings in use."""
        held = {"headers": self.headers, "card_headers": self.card_headers, "oauth2": self.oauth2}
        held_elsewhere = {"tls.cert_file": self.tls.cert_file, "endpoint": self.endpoint and self.endpoint.userinfo}
        return [name for name, value in (held | held_elsewhere).items() if value]

    @property
    def is_located(self) -> bool:
        """Whether the entry is a name for an agent that is found elsewhere."""
        return bool(self.url or self.card_url or self.card_file)


class CallerSettings(Section):
    _never_empty = ("agents",)

    key: Secret
    agents: Many[PatternValue] | None = None
    rate_limit: RateValue | None = None
    rest03_bytes: Annotated[BytesEncoding | None, Word] = None


class PushRelaySettings(Section):
    url: UrlValue | None = None
    listen: ListenerValue | None = None
    keys: Many[Secret]
    webhooks: Many[GrantValue] = ()
    seal_days: Annotated[int, Field(gt=0, le=3650)] = 30
    rate_limit: RateValue = Rate(1000, 1)

    @field_validator("keys")
    @classmethod
    def _check_keys(cls, keys: tuple[SecretStr, ...]) -> tuple[SecretStr, ...]:
        if not keys or any(len(key) < _MIN_SEAL_KEY_LENGTH for key in keys):
            raise ValueError(f"give at least one key, each of {_MIN_SEAL_KEY_LENGTH} characters or more")
        return keys


class Settings(Section):
    _never_empty = ("allow",)

    listen: ListenerValue = Listener("127.0.0.1", 8080)
    metrics_listen: ListenerValue | None = None
    public_url: UrlValue | None = None
    grpc_listen: ListenerValue | None = None
    grpc_public_address: PublicAddress | None = None
    grpc_agent: AgentName = ""
    internal: Many[GrantValue] = ()
    allow: Many[PatternValue] | None = None
    deny: Many[PatternValue] = ()
    allow_anonymous: bool = False
    allowed_hosts: Many[PatternValue] = ()
    trusted_proxies: Many[PatternValue] = ()
    use_card_origin: bool = False
    forward_headers: Many[HeaderName] = ()
    proxy: ProxyUrl | None = None
    rate_limit_store: StoreUrl | None = None
    push_relay: PushRelaySettings | None = None
    log_calls: bool = False
    log_format: Annotated[Literal["auto", "json", "text"], Word] = "auto"
    callers: dict[str, CallerSettings] = Field(default_factory=dict)
    agents: dict[PatternValue, AgentSettings] = Field(default_factory=dict)
    limits: Limits = Limits.model_construct()

    @field_validator("agents", mode="before")
    @classmethod
    def _check_agents(cls, given: Any) -> Any:
        if type(given) is dict:
            no_twins(((agent_key(name), name) for name in given), "are the same agent")
        return given

    @field_validator("callers")
    @classmethod
    def _check_keys(cls, callers: dict[str, CallerSettings]) -> dict[str, CallerSettings]:
        no_twins(((caller.key, name) for name, caller in callers.items()), "have the same key")
        return callers

    @model_validator(mode="after")
    def _check_globs(self) -> Self:
        for pattern, agent in self.agents.items():
            if not pattern.is_exact and (agent.secrets or agent.is_located):
                what = agent.secrets[0] if agent.secrets else "url, card_url or card_file"
                name = pattern.host or pattern.network
                raise ValueError(f'agents: "{name}" is a pattern, and {what} can only be given to an exact address')
        return self

    @model_validator(mode="after")
    def _check_relay(self) -> Self:
        if self.push_relay and not (self.push_relay.url or self.public_url):
            raise ValueError("push_relay needs url, or else public_url: it is where agents reach the relay")
        if not self.push_relay and any(agent.push == "relay" for agent in self.agents.values()):
            raise ValueError("an agent has push: relay, which needs push_relay")
        return self

    @model_validator(mode="after")
    def _check_grpc(self) -> Self:
        if not self.grpc_listen and (self.grpc_agent or self.grpc_public_address):
            raise ValueError("grpc_agent and grpc_public_address need grpc_listen")
        dialects = [agent.dialect.binding for agent in self.agents.values() if agent.dialect]
        if (self.grpc_listen or "grpc" in dialects) and not grpc.is_installed():
            raise ValueError(f"gRPC is not installed. {grpc.INSTALL_HINT}")
        return self

    @model_validator(mode="after")
    def _check_listeners(self) -> Self:
        no_twins(((address, name) for name, address in self.listeners.items() if address.port), "are the same address")
        return self

    @property
    def listeners(self) -> dict[str, Listener]:
        """The addresses to listen on, by the names of their settings."""
        named = {
            "listen": self.listen,
            "metrics_listen": self.metrics_listen,
            "grpc_listen": self.grpc_listen,
            "push_relay.listen": self.push_relay.listen if self.push_relay else None,
        }
        return {name: listener for name, listener in named.items() if listener}

    @property
    def exposed_listener(self) -> Listener | None:
        """A listener on which other machines could call without anybody having said who may."""
        open_to_all = () if self.callers or self.allow_anonymous else (self.listen, self.grpc_listen)
        return next((listener for listener in open_to_all if listener and not listener.is_loopback), None)
