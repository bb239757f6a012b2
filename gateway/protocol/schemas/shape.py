"""The one mechanism behind all three schemas: a table of fields, read and written by the same rules.

Reading builds a new canonical dict and leaves the wire form alone. Writing changes the canonical dict in place.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from gateway.protocol.errors import Malformed, WrongType
from gateway.protocol.schemas.context import CodecContext, Json, UnknownField
from gateway.protocol.schemas.values import ANY, Codec, Convert
from gateway.protocol.text import snake_case

_IGNORED = object()
_CONTENT = ("text", "raw", "url", "data", "parts", "tasks", "configs")
# Over HTTP+JSON 0.3, an empty configuration is how a client says `blocking: false`.
_MEANINGFUL_WHEN_EMPTY = (*_CONTENT, "configuration")


@dataclass(frozen=True)
class Variation:
    """How one schema's object differs from the canonical one."""

    tag: str = ""
    """The `kind` to write."""
    names: Mapping[str, str] = field(default_factory=dict)
    """Wire names by canonical name. "file.uri" puts the field into a nested object."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    """Further wire names to read, each with its canonical name."""
    types: Mapping[str, Codec] = field(default_factory=dict)
    lacks: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    ignores: tuple[str, ...] = ()
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """What to write for a field that this schema requires. Proto JSON leaves out empty values."""
    before_read: Callable[[Any], Any] | None = None
    after_read: Callable[[Json, Json, CodecContext], None] | None = None
    before_write: Callable[[Json, CodecContext], None] | None = None
    after_write: Callable[[Json], Any] | None = None


@dataclass(slots=True)
class _Table:
    """The wire keys of one JSON object."""

    name: str
    group: str = ""
    plain: dict[str, type] = field(default_factory=dict)
    """Keys that are canonical already, with the type that needs no reading: most of any payload."""
    rules: dict[str, tuple[str, Codec]] = field(default_factory=dict)
    groups: dict[str, "_Table"] = field(default_factory=dict)
    ignored: frozenset[str] = frozenset()
    unset_if_empty: set[str] = field(default_factory=set)

    def add(self, wire: str, name: str, codec: Codec, unset_if_empty: bool) -> None:
        group, _, key = wire.rpartition(".")
        if group:
            table = self.groups.get(group) or _Table(f"{self.name}.{group}", group)
            self.groups[group] = self.groups[snake_case(group)] = table
            table.add(key, name, codec, unset_if_empty)
            return
        self.rules[key] = self.rules[snake_case(key)] = name, codec
        if unset_if_empty:
            self.unset_if_empty |= {key, snake_case(key)}
        if key == name and codec.plain:
            self.plain[key] = codec.plain

    def read_rare(self, key: str, value: Any, into: Json, context: CodecContext) -> None:
        """Read a key that is nested or unknown, or whose value is null or empty."""
        if key in self.rules:
            name, codec = self.rules[key]
            is_unset = value is None or (key in self.unset_if_empty and value in ("", [], {}))
            if not is_unset or codec is ANY:
                into[name] = codec.read(value, context)
        elif table := self.groups.get(key):
            if value is not None and type(value) is not dict:
                raise Malformed("must be an object")
            for inner_key, inner in (value or {}).items():
                try:
                    table.read_rare(inner_key, inner, into, context)
                except Malformed as error:
                    error.path.insert(0, inner_key)
                    raise
        elif key not in self.ignored:
            context.unknown_fields.append(
                UnknownField(into, self.group, key, value, f"{self.name}.{key}", key == "metadata")
            )


def shape(name: str, fields: Mapping[str, Codec], variation: Variation, is_proto: bool) -> Codec:
    """The codec of one object in one schema. `fields` is keyed as in `objects.OBJECTS`."""
    codecs = {key.rstrip("!*"): variation.types.get(key.rstrip("!*"), codec) for key, codec in fields.items()}
    wire_names = {key: variation.names.get(key, key) for key in codecs if key not in variation.lacks}
    table = _Table(name, ignored=frozenset(variation.ignores))
    marked = {key[:-1]: key[-1] for key in fields if key[-1] in "!*" and key[:-1] not in variation.optional}
    for wire, key in [*((wire, key) for key, wire in wire_names.items()), *variation.aliases.items()]:
        # Writers of proto JSON may spell out every unset field, as the Java SDK does.
        table.add(wire, key, codecs[key], is_proto and key not in marked and key not in _MEANINGFUL_WHEN_EMPTY)
    read = _reader(table, marked, wire_names, variation)
    return Codec(read, _writer(name, codecs, wire_names, variation))


def _reader(table: _Table, marked: dict[str, str], wire_names: dict[str, str], variation: Variation) -> Convert:
    # For each key: the type that needs no reading, or the name and reader of its field, or _IGNORED.
    rules: dict[str, Any] = {key: (name, codec.read) for key, (name, codec) in table.rules.items()}
    rules |= table.plain | dict.fromkeys(table.ignored, _IGNORED)
    always, in_requests = tuple(name for name, mark in marked.items() if mark == "!"), tuple(marked)
    before, after = variation.before_read, variation.after_read
    # In an answer, one of these with a value of the wrong type is dropped and reported.
    spare = {key for key, (name, codec) in table.rules.items() if name not in marked and name not in _CONTENT}

    def read(wire: Any, context: CodecContext) -> Json:
        if type(wire) is not dict:
            raise WrongType("must be an object")
        result = {}
        for key, value in wire.items():
            rule = rules.get(key)
            if rule is type(value) and value:
                result[key] = value
            elif rule is not _IGNORED:
                try:
                    if value and type(rule) is tuple:
                        name, read_value = rule
                        result[name] = read_value(value, context)
                    else:
                        table.read_rare(key, value, result, context)
                except Malformed as error:
                    if context.strict or key not in spare or error.path or type(error) is not WrongType:
                        error.path.insert(0, key)
                        raise
                    context.drop(f"{table.name}.{key}")
        for name in in_requests if context.strict else always:
            if not result.get(name):
                raise Malformed("cannot be empty" if name in result else "is required", wire_names[name])
        if after:
            after(result, wire, context)
        return result

    return (lambda wire, context: read(before(wire), context)) if before else read


def _writer(name: str, codecs: dict[str, Codec], wire_names: dict[str, str], variation: Variation) -> Convert | None:
    tag, lacks, before, after = variation.tag, variation.lacks, variation.before_write, variation.after_write
    defaults, required = variation.defaults, tuple(variation.defaults)
    converted = tuple((key, writer) for key in wire_names if (writer := codecs[key].write))
    # A field whose name is another's wire name moves out of the way first.
    order = sorted(wire_names, key=lambda key: key not in wire_names.values())
    moved = tuple((key, *wire_names[key].rpartition(".")[::2]) for key in order if wire_names[key] != key)
    if not (tag or lacks or before or after or defaults or converted or moved):
        return None

    def write(value: Json, context: CodecContext) -> Any:
        if before:
            before(value, context)
        for key in lacks:
            if key in value and value.pop(key):
                context.drop(f"{name}.{key}")
        for key in required:
            if key not in value:
                value[key] = defaults[key]
        for key, convert in converted:
            if key in value:
                try:
                    value[key] = convert(value[key], context)
                except Malformed as error:
                    error.path.insert(0, key)
                    raise
        for key, group, wire in moved:
            if key in value:
                item = value.pop(key)
                (value.setdefault(group, {}) if group else value)[wire] = item
        if tag:
            value["kind"] = tag
        return after(value) if after else value

    return write
