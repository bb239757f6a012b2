"""HTTP in: listeners, routes, the checks at the door, pages and shutdown.

It uses aiohttp's low-level server: the router, middleware and access log would together cost more than a translation.
"""
