"""From an agent's address to its endpoints: look up its settings, fetch its card, and read the card's interfaces.

This package sends no A2A call. The probe and the cache of what it finds are in `gateway.upstream`.
"""
