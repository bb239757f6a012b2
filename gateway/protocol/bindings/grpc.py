"""The gRPC binding as a dialect. Its messages are in `gateway.protocol.grpc`, which needs the extra `grpc`."""

from functools import cache
from importlib.util import find_spec

from gateway.protocol.bindings.dialect import Dialect

INSTALL_HINT = "Install the gateway with its extra grpc: pip install '.[grpc]' in a clone."


class Grpc(Dialect):
    binding = "grpc"


@cache
def is_installed() -> bool:
    """This imports nothing, so a gateway that never uses gRPC does not load it."""
    return all(find_spec(name) for name in ("grpc", "a2a"))
