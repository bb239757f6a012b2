"""Where SDKs need different bytes and no one form suits them all, the User-Agent chooses.

The SDKs send the default User-Agent of their HTTP library. So a trait must do no harm to other users of that library.
"""

from typing import Literal, NamedTuple


class ClientTraits(NamedTuple):
    doubles_bytes: bool = False
    """Over HTTP+JSON 0.3 or gRPC 0.3 it puts file bytes in base64 twice."""
    bare_scopes: bool = False
    """It reads the scopes in a card's `securityRequirements` only as a bare list, against the specification."""
    rest03_errors: Literal["code", "class", "google"] = "code"
    """It types an HTTP+JSON 0.3 error by a JSON-RPC code, by a Java class name, or by the body that 1.0 defines."""
    paged_tasks: bool = False
    """It reads a list of tasks over HTTP+JSON 0.3 as a page. The proto of 0.3 has a bare array."""
    ignores_error_events: bool = False
    """It takes an error event in an HTTP+JSON 1.0 stream for an empty event, so the connection must break after it."""


ANY_CLIENT = ClientTraits()

_BY_PRODUCT = {
    "python-httpx": ClientTraits(doubles_bytes=True),
    "Go-http-client": ClientTraits(doubles_bytes=True, bare_scopes=True, rest03_errors="google", paged_tasks=True),
    "Java-http-client": ClientTraits(doubles_bytes=True, rest03_errors="class"),
    "grpc-python": ClientTraits(doubles_bytes=True),
    "grpc-python-asyncio": ClientTraits(doubles_bytes=True),
    "grpc-go": ClientTraits(doubles_bytes=True),
    "": ClientTraits(ignores_error_events=True),  # .NET sends no User-Agent.
}


def client_traits(user_agent: str) -> ClientTraits:
    return _BY_PRODUCT.get(user_agent.partition("/")[0], ANY_CLIENT)
