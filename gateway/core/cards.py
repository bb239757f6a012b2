"""The cards that callers get: the agent's own, rewritten to lead back to the gateway."""

import hashlib

from gateway.core.gateway import Gateway, Setup
from gateway.discovery.agents import Agent
from gateway.discovery.endpoints import verified
from gateway.protocol.cards.reading import require_card
from gateway.protocol.cards.writing import CardForm, GrpcOffer, rewrite_card
from gateway.protocol.errors import GatewayError
from gateway.protocol.jsontext import UNKNOWN_SIZE, dumps
from gateway.protocol.urls import Url
from gateway.upstream import failures
from gateway.upstream.base import Result
from gateway.upstream.resolution import Resolution


def card_form(gateway: Gateway, setup: Setup, agent: Agent, base_url: str) -> CardForm:
    """Where the agent's card leads. `base_url` is the gateway's own, as the caller knows it."""
    offer = _grpc_offer(gateway, setup, agent, base_url)
    return CardForm(f"{base_url}/agents/{agent.address.segment}", grpc=offer)


def _grpc_offer(gateway: Gateway, setup: Setup, agent: Agent, base_url: str) -> GrpcOffer | None:
    settings, listener = setup.settings, gateway.addresses.get("grpc_listen")
    if listener is None:
        return None
    address = settings.grpc_public_address or listener._replace(host=Url.parse(base_url).host)
    is_default = bool(settings.grpc_agent) and setup.directory.named(settings.grpc_agent).name == agent.name
    return GrpcOffer(str(address), agent.name, is_default)


def served_card(resolution: Resolution, form: CardForm) -> tuple[bytes, str]:
    """The card's text and its ETag."""
    if cached := resolution.served.get(form):
        return cached
    endpoint = resolution.routes_in_use()[0].endpoint
    injected = endpoint.injected_credentials if endpoint.trusted else ()
    endpoints = [route.endpoint.interface.url for route in resolution.routes]
    card = rewrite_card(resolution.document(), form, injected, endpoints)
    body = bytes(memoryview(dumps(card)))  # the copy has none of orjson's spare room, since it is kept
    served = body, f'"{hashlib.blake2s(body, digest_size=12).hexdigest()}"'
    if len(body) <= resolution.room_for_served_bytes:
        _cache(resolution, form, served)
    return served


def _cache(resolution: Resolution, form: CardForm, served: tuple[bytes, str]) -> None:
    """Keep this form of the card, and with it the other forms for the same URL if there is room for all."""
    kept = {other: text for other, text in resolution.served.items() if other.base == form.base}
    # A card with no security is the same in every form, so one copy is enough.
    kept[form] = next((text for text in kept.values() if text == served), served)
    fits = sum(len(body) for body, _ in set(kept.values())) <= resolution.room_for_served_bytes
    resolution.served = kept if fits else {form: served}


def served_extended_card(result: Result, form: CardForm) -> Result:
    card, endpoint = result.value, result.endpoint
    try:
        require_card(card, "it")
    except GatewayError as error:
        raise failures.invalid_response(endpoint, f"gave no extended card: it {error.problem}") from error
    # An unsigned one is accepted: it comes from the signed card's endpoint, and its addresses are never used.
    if "signatures" in card:
        card = verified(endpoint.agent, card, endpoint.interface.written)
    result.context.source_bytes = UNKNOWN_SIZE
    result.value = rewrite_card(card, form, endpoint.injected_credentials, [endpoint.interface.url])
    return result
