"""The ways in which an outgoing request can fail. Higher layers decide what each means for a card or a call."""

from enum import Enum, auto


class Fault(Enum):
    DNS = auto()
    CONNECT = auto()
    TLS = auto()
    TIMEOUT = auto()
    CLOSED = auto()
    INVALID = auto()
    TOO_LARGE = auto()


NEVER_SENT = frozenset({Fault.DNS, Fault.CONNECT, Fault.TLS})


class EgressError(Exception):
    """The message completes a sentence whose subject is the URL, as in "closed the connection"."""

    def __init__(self, fault: Fault, happened: str, hint: str = "", *, blames_certificate: bool = False) -> None:
        super().__init__(happened)
        self.fault, self.hint = fault, hint
        self.blames_certificate = blames_certificate
        """The likely cause is that the gateway's client certificate is out of date."""
