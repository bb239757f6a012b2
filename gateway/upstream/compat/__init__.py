"""Workarounds for agents that depart from what a caller's version promises.

Each is one wrapper in a file of its own, which names who forces it. To add one, subclass `Workaround` and list it
below. None of them changes an agent's state. Workarounds that need no further call and no state are in
`gateway.protocol.quirks`.
"""

from gateway.protocol.bindings.dialect import Dialect
from gateway.protocol.operations import Operation
from gateway.upstream.base import Upstream
from gateway.upstream.compat.double_base64 import DoubleBase64
from gateway.upstream.compat.draft_push_list import DraftPushList
from gateway.upstream.compat.extended_card_02 import ExtendedCard02
from gateway.upstream.compat.extension_method import ExtensionMethod
from gateway.upstream.compat.final_at_close import FinalAtClose
from gateway.upstream.compat.history_length import HistoryLength
from gateway.upstream.compat.lost_stream_error import LostStreamError
from gateway.upstream.compat.polling import PollUntilSettled
from gateway.upstream.compat.push_config_lookup import PushConfigLookup
from gateway.upstream.compat.push_wrapper import PushWrapper
from gateway.upstream.compat.sibling_urls import SiblingUrls
from gateway.upstream.compat.stream_rules import StreamRules
from gateway.upstream.compat.subscribe_verb import SubscribeVerb
from gateway.upstream.compat.subscriber_task import SubscriberTask
from gateway.upstream.compat.unsupported import RefuseUnsupported
from gateway.upstream.compat.workaround import Workaround
from gateway.upstream.route import Route

# From the transport outward. A wrapper's further reads pass only through the wrappers that are listed above it.
_WORKAROUNDS: tuple[type[Workaround], ...] = (
    # These find out where and in which form the agent serves an operation.
    SiblingUrls,
    SubscribeVerb,
    DraftPushList,
    PushWrapper,
    ExtendedCard02,
    # These change each answer, including those to further reads.
    DoubleBase64,
    HistoryLength,
    # These make further reads, or follow a stream.
    PushConfigLookup,
    SubscriberTask,
    StreamRules,
    FinalAtClose,
    LostStreamError,
    PollUntilSettled,
    # These refuse a call before anything is sent.
    RefuseUnsupported,
    ExtensionMethod,
)


def with_workarounds(route: Route, operation: Operation, caller: Dialect) -> Upstream:
    upstream: Upstream = route.transport
    for workaround in _WORKAROUNDS:
        if operation in workaround.operations and workaround.applies_to(route.endpoint, caller):
            upstream = workaround(upstream, route, caller)
    return upstream
