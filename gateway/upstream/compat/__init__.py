"""Workarounds for agents that depart from what a caller's version promises.

Each is one wrapper in a file of its own, which names who forces it. To add one, subclass `Workaround` and list it
below. None of them changes an agent's state. Workarounds that need no further call and no state are in
`gateway.protocol.quirks`.
"""

from gateway.protocol.operations import Operation
from gateway.upstream.base import Upstream
from gateway.upstream.compat.double_base64 import DoubleBase64
from gateway.upstream.compat.extended_card_02 import ExtendedCard02
from gateway.upstream.compat.history_length import HistoryLength
from gateway.upstream.compat.lost_stream_error import LostStreamError
from gateway.upstream.compat.normalizer import NormalizeStream
from gateway.upstream.compat.polling import PollUntilSettled
from gateway.upstream.compat.push_config_lookup import PushConfigLookup
from gateway.upstream.compat.subscribe_verb import SubscribeVerb
from gateway.upstream.compat.subscriber_task import SubscriberTask
from gateway.upstream.compat.unsupported import RefuseUnsupported
from gateway.upstream.compat.workaround import Workaround
from gateway.upstream.route import Route

# From the transport outward.
_WORKAROUNDS: tuple[type[Workaround], ...] = (
    SubscribeVerb,
    ExtendedCard02,
    DoubleBase64,
    PushConfigLookup,
    SubscriberTask,
    NormalizeStream,
    LostStreamError,
    PollUntilSettled,
    HistoryLength,
    RefuseUnsupported,
)


def with_workarounds(route: Route, operation: Operation) -> Upstream:
    upstream: Upstream = route.transport
    for workaround in _WORKAROUNDS:
        if operation in workaround.operations and workaround.applies_to(route.endpoint):
            upstream = workaround(upstream, route)
    return upstream
