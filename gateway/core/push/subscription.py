"""What a seal holds."""

from typing import NamedTuple

from gateway.protocol.bindings.dialect import Version

# Every SDK keeps a URL of this length, and servers commonly refuse a request line of twice as much.
MAX_SEAL_LENGTH = 4000


class Subscription(NamedTuple):
    """The order of these fields is part of the seal's stored format."""

    url: str
    token: str
    scheme: str
    credentials: str
    version: Version
    """The version that the webhook reads, which is the caller's."""
    caller: str
    agent: str
    tenant: str
    task_id: str
    """It is empty if the config came with the send that made the task."""
    expires_at: int
    """In seconds since the Unix epoch."""
