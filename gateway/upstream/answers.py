"""Takes a result or an event from an agent's form to a caller's.

Between peers that agree, it passes as it came, and is read only to learn what it says. Otherwise it is translated.
"""

from typing import Any

from gateway.discovery.endpoints import Endpoint
from gateway.protocol.bindings.dialect import Dialect
from gateway.protocol.errors import Malformed
from gateway.protocol.operations import EXTENDED_CARD, UNKNOWN
from gateway.protocol.schemas import ABSENT, CodecContext, Payload
from gateway.upstream.failures import malformed_answer


def read_answer(name: str, wire: Any, source: Endpoint, caller: Dialect, dropped: dict[str, str], size: int) -> Payload:
    """`name` is that of the object, and `size` a bound on its text. Raises Malformed if it must be translated."""
    schema = source.dialect.schema_of(wire)
    context = CodecContext(schema, dropped, size)
    if name == UNKNOWN.result:
        return Payload({}, context, wire)
    if schema is not caller.schema or caller not in source.verbatim_callers or name == EXTENDED_CARD.result:
        return Payload(schema.read(name, wire, context), context)
    wire = schema.repair(name, wire, context)
    context.dropped = {}  # nothing is lost by what the reader cannot place
    try:
        return Payload(schema.codecs[name].read(wire, context), context, wire)
    except Malformed:
        context.files.clear()
        return Payload({}, context, wire)


def write_answer(name: str, payload: Payload, source: Endpoint, caller: Dialect) -> Any:
    """The caller's wire form. Raises `agent_invalid_response`, which blames `source`."""
    if payload.wire is not ABSENT:
        return payload.wire
    try:
        return caller.schema.write(name, payload.value, payload.context)
    except Malformed as error:
        raise malformed_answer(source, error) from error


def task_as_event(task: Payload) -> Payload:
    """The result of a get, as the result of a send or as an event."""
    is_bare = task.wire is ABSENT or task.wire.get("kind") == "task"
    return Payload({"task": task.value}, task.context, task.wire if is_bare else {"task": task.wire})
