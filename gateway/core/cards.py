"""The cards that callers get: the agent's own, rewritten to lead back to the gateway."""

import hashlib
from dataclasses import replace

from gateway.discovery.endpoints import verified
from gateway.protocol.bindings.dialect import Version
from gateway.protocol.cards.reading import require_card
from gateway.protocol.cards.writing import rewrite_card
from gateway.protocol.errors import GatewayError
from gateway.protocol.jsontext import UNKNOWN_SIZE, dumps
from gateway.upstream import failures
from gateway.upstream.base import Result
from gateway.upstream.resolution import Resolution


def served_card(resolution: Resolution, url: str) -> tuple[bytes, str]:
    """The card's text and its ETag. `url` is the agent's URL at this gateway."""
    if resolution.served and resolution.served[0] == url:
        return resolution.served[1:]
    endpoint = resolution.routes_in_use()[0].endpoint
    card = rewrite_card(resolution.document(), url, endpoint.injected_credentials if endpoint.trusted else ())
    body = bytes(memoryview(dumps(card)))  # the copy has none of orjson's spare room, since it is kept
    etag = f'"{hashlib.blake2s(body, digest_size=12).hexdigest()}"'
    if len(body) <= resolution.room_for_served_bytes:
        resolution.served = url, body, etag
    return body, etag


def served_extended_card(result: Result, url: str, version: Version) -> Result:
    card, endpoint = result.value, result.endpoint
    try:
        require_card(card, "it")
    except GatewayError as error:
        raise failures.invalid_response(endpoint, f"gave no extended card: it {error.problem}") from error
    # An unsigned one is accepted: it comes from the signed card's endpoint, and its addresses are never used.
    if "signatures" in card:
        card = verified(endpoint.agent, card, endpoint.interface.written)
    result.context.source_bytes = UNKNOWN_SIZE
    return replace(result, value=rewrite_card(card, url, endpoint.injected_credentials, version))
