"""Admission, and one call from its request to its result. Nothing here knows a transport.

An adapter in `gateway.downstream` gets a `Call` from `call.admit`, decodes a request, and passes it to the call's
`unary` or `stream`.
"""
