"""The adapter for JSON-RPC and HTTP+JSON callers.

It runs on aiohttp's low-level server, because the router, middleware and access log together cost more than a
translation.
"""
