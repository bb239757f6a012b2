"""From an agent's address to a route: fetch the card, cache it, choose the interface, and probe when in doubt."""
