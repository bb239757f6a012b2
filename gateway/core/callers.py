"""The configured callers: their keys, and the agents that each may reach."""

import hashlib
from dataclasses import dataclass
from functools import lru_cache

from gateway.config.patterns import Pattern
from gateway.config.settings import Settings
from gateway.config.values import Rate
from gateway.protocol.addresses import Address
from gateway.protocol.errors import GatewayError, Reason
from gateway.protocol.quirks import BytesEncoding

KEY_HEADER = "A2A-Gateway-Key"


@dataclass(frozen=True, slots=True, eq=False)
class Caller:
    name: str = ""
    """It is empty for a caller with no key."""
    hosts: tuple[Pattern, ...] | None = None
    """The patterns in its scope, or None if it may reach every agent."""
    names: tuple[Pattern, ...] = ()
    """The configured names in its scope. Each stands for one agent, and not for a host of that name."""
    rate: Rate | None = None
    rest03_bytes: BytesEncoding | None = None

    def may_reach(self, address: Address) -> bool:
        return self.hosts is None or _is_in_scope(self, address)

    def may_see(self, agent_name: str) -> bool:
        try:
            return self.may_reach(Address.parse(agent_name))
        except ValueError:
            return self.hosts is None


ANONYMOUS = Caller()


@lru_cache(4096)
def _is_in_scope(caller: Caller, address: Address) -> bool:
    return any(name.names(address) for name in caller.names) or any(host.covers(address) for host in caller.hosts or ())


class Callers:
    def __init__(self, settings: Settings) -> None:
        located = {pattern for pattern, agent in settings.agents.items() if agent.is_located}
        self._by_digest = {
            _digest(caller.key.get_secret_value()): Caller(
                name,
                caller.agents and tuple(pattern for pattern in caller.agents if pattern not in located),
                tuple(located.intersection(caller.agents or ())),
                caller.rate_limit,
                caller.rest03_bytes,
            )
            for name, caller in settings.callers.items()
        }
        self.keys_in_use = bool(self._by_digest)
        self.allows_anonymous = settings.allow_anonymous or not self.keys_in_use
        self.count = len(self._by_digest) + self.allows_anonymous
        self._by_name = {caller.name: caller for caller in self._by_digest.values()}
        if self.allows_anonymous:
            self._by_name[ANONYMOUS.name] = ANONYMOUS
        self.reaching = lru_cache(4096)(self._reaching)

    def identify(self, key: str | None) -> Caller:
        """Raises `unauthenticated`. A wrong key is refused even where none is needed."""
        if not key or not self.keys_in_use:
            if self.allows_anonymous:
                return ANONYMOUS
            raise _unauthenticated("The request has no key.")
        # The time of a look-up by digest reveals nothing about a key.
        if caller := self._by_digest.get(_digest(key.strip())):
            return caller
        raise _unauthenticated("The key is not that of any caller.")

    def named(self, name: str) -> Caller | None:
        return self._by_name.get(name)

    def _reaching(self, address: Address) -> frozenset[str]:
        """The names of the callers that may reach an agent. The empty name stands for those with no key."""
        return frozenset(name for name, caller in self._by_name.items() if caller.may_reach(address))


def _digest(key: str) -> bytes:
    return hashlib.blake2s(key.encode(errors="replace")).digest()


def _unauthenticated(detail: str) -> GatewayError:
    return GatewayError(
        Reason.UNAUTHENTICATED,
        detail,
        f"Send a caller's key in the header {KEY_HEADER}, or over gRPC in that metadata.",
    )
