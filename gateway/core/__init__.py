"""Admission, and one call from its request to its result. Nothing here knows a transport.

An adapter in `gateway.downstream` has a request admitted, opens a `Call` for it, decodes it, and passes it to the
call's `unary` or `stream`.
"""
