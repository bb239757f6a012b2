"""The cards that callers get: the agent's own, rewritten to lead back to the gateway."""

import hashlib
from dataclasses import replace

from gateway.discovery.endpoints import verified
from gateway.protocol.bindings.dialect import Version
from gateway.protocol.cards.reading import require_card
from gateway.protocol.cards.writing import rewrite_card
from gateway.protocol.clients import client_traits
from gateway.protocol.errors import GatewayError
from gateway.protocol.jsontext import UNKNOWN_SIZE, dumps
from gateway.upstream import failures
from gateway.upstream.base import Result
from gateway.upstream.resolution import Resolution


def served_card(resolution: Resolution, url: str, user_agent: str) -> tuple[bytes, str]:
    """The card's text and its ETag. `url` is the agent's URL at this gateway."""
    bare_scopes = client_traits(user_agent).bare_scopes
    if cached := resolution.served.get((url, bare_scopes)):
        return cached
    endpoint = resolution.routes_in_use()[0].endpoint
    injected = endpoint.injected_credentials if endpoint.trusted else ()
    endpoints = [route.endpoint.interface.url for route in resolution.routes]
    card = rewrite_card(resolution.document(), url, injected, endpoints=endpoints, bare_scopes=bare_scopes)
    body = bytes(memoryview(dumps(card)))  # the copy has none of orjson's spare room, since it is kept
    served = body, f'"{hashlib.blake2s(body, digest_size=12).hexdigest()}"'
    _cache(resolution, url, bare_scopes, served)
    return served


def _cache(resolution: Resolution, url: str, bare_scopes: bool, served: tuple[bytes, str]) -> None:
    """Keep this form of the card, and with it the other form for the same URL if there is room for both."""
    room = resolution.room_for_served_bytes - len(served[0])
    if room < 0:
        return
    other = resolution.served.get((url, not bare_scopes))
    if other == served:  # a card with no security requirements is the same in both forms, so one copy is enough
        served = other
    resolution.served = {(url, bare_scopes): served}
    if other and (other is served or len(other[0]) <= room):
        resolution.served[url, not bare_scopes] = other


def served_extended_card(result: Result, url: str, version: Version, user_agent: str) -> Result:
    card, endpoint = result.value, result.endpoint
    try:
        require_card(card, "it")
    except GatewayError as error:
        raise failures.invalid_response(endpoint, f"gave no extended card: it {error.problem}") from error
    # An unsigned one is accepted: it comes from the signed card's endpoint, and its addresses are never used.
    if "signatures" in card:
        card = verified(endpoint.agent, card, endpoint.interface.written)
    result.context.source_bytes = UNKNOWN_SIZE
    endpoints, bare_scopes = [endpoint.interface.url], client_traits(user_agent).bare_scopes
    card = rewrite_card(card, url, endpoint.injected_credentials, version, endpoints=endpoints, bare_scopes=bare_scopes)
    return replace(result, value=card)
