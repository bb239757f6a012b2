"""A2A as plain functions from values to values. Nothing here touches a socket, a file or a clock.

A *dialect* is a binding (JSON-RPC, HTTP+JSON) at a version (0.3, 1.0). Bindings move payloads in and out of HTTP;
schemas move them to and from the one canonical form, which is A2A 1.0 JSON as plain dicts.
"""
