"""How an outgoing request can fail. What that means for a card or a call is decided above."""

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
    """The text says what happened, as the end of a sentence about the URL."""

    def __init__(self, fault: Fault, happened: str, hint: str = "") -> None:
        super().__init__(happened)
        self.fault, self.hint = fault, hint
