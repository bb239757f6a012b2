"""Takes a result or an event from an agent's form to a caller's.

Between peers that agree, it passes as it came, and is read only to learn what it says. Otherwise it is translated.
"""

from typing import Any

from gateway.discovery.endpoints import Endpoint
from gateway.protocol.bindings.dialect import Dialect
from gateway.protocol.errors import Malformed
from gateway.protocol.operations import EXTENDED_CARD, UNKNOWN
from gateway.protocol.schemas import ABSENT, V1, CodecContext, Payload, Schema
from gateway.protocol.schemas.objects import EVENTS
from gateway.protocol.text import snake_case
from gateway.upstream.failures import malformed_answer

_OUTLINE_KEYS = (*EVENTS, "kind", "id", "status", "state", "final", "append", "artifact", "artifacts", "artifactId")
_OUTLINE = frozenset({*_OUTLINE_KEYS, *map(snake_case, _OUTLINE_KEYS)})


def read_answer(name: str, wire: Any, source: Endpoint, caller: Dialect, dropped: dict[str, str], size: int) -> Payload:
    """`name` is that of the object, and `size` a bound on its text. Raises Malformed if it must be translated."""
    schema = source.dialect.schema_of(wire)
    context = CodecContext(schema, dropped, size)
    if name == UNKNOWN.result:
        return Payload({}, context, wire)
    if schema is not caller.schema or caller not in source.verbatim_callers or name == EXTENDED_CARD.result:
        value = schema.read(name, wire, context)
        if caller in source.verbatim_callers:
            context.schema = caller.schema  # so the caller gets the fields that A2A does not define
        return Payload(value, context)
    context.dropped = {}  # nothing is lost by what the reader cannot place
    # The canonical form is 1.0's own, so an answer that reading leaves as it was needs no repair.
    value = _read_or_none(schema, name, wire, context) if schema is V1 else None
    if value is None or value != wire:
        wire = schema.repair(name, wire, CodecContext(schema, dropped))
        value = _read_or_none(schema, name, wire, context)
    if value is None:
        value = _read_or_none(schema, name, _outline(wire), context)
    return Payload(value or {}, context, wire)


def _read_or_none(schema: Schema, name: str, wire: Any, context: CodecContext) -> Any:
    context.files.clear()
    context.unknown_fields.clear()
    try:
        return schema.codecs[name].read(wire, context)
    except Malformed:
        context.files.clear()
        return None


def _outline(wire: Any) -> Any:
    """What a task or an event says about itself, without its content. One odd part must not hide a task's state."""
    if type(wire) is list:
        return list(map(_outline, wire))
    return {key: _outline(wire[key]) for key in wire if key in _OUTLINE} if type(wire) is dict else wire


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
