"""Reads a card that was given as a file or as text. It uses no network."""

from gateway.discovery.agents import Agent, Directory
from gateway.discovery.fetch import FetchedCard
from gateway.discovery.steps import Steps
from gateway.protocol.addresses import Address
from gateway.protocol.cards.reading import CARD_PATH, card_too_large
from gateway.protocol.text import printable
from gateway.protocol.urls import Url


def as_if_fetched(
    directory: Directory, name: str, body: bytes, origin: Url | None, steps: Steps
) -> tuple[Agent, FetchedCard]:
    """Treat the card as if `origin` had served it. Raises the miss."""
    name = printable(name, 300)
    agent = directory.typed(origin.origin, private=True) if origin else directory.at(Address("card.invalid"))
    if len(body) > agent.limits.max_card_bytes:
        raise card_too_large(name, agent.limits.max_card_bytes)
    steps.add("read", name, f"{len(body)} bytes")
    card_url = origin if origin is None or origin.path.endswith(".json") else origin.under(CARD_PATH)
    return agent, FetchedCard(body, name, card_url)
