"""The one mechanism behind all three schemas: a table of fields, read and written by the same rules.

Reading builds a new canonical dict and leaves the wire form alone. Writing changes the canonical dict in place.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from gateway.protocol.errors import Malformed
from gateway.protocol.schemas.notes import Json, Kept, Notes
from gateway.protocol.schemas.values import ANY, Codec, Convert
from gateway.protocol.text import snake_case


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
    after_read: Callable[[Json, Json, Notes], None] | None = None
    before_write: Callable[[Json, Notes], None] | None = None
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

    def add(self, wire: str, name: str, codec: Codec) -> None:
        group, _, key = wire.rpartition(".")
        if group:
            table = self.groups.get(group) or _Table(f"{self.name}.{group}", group)
            self.groups[group] = self.groups[snake_case(group)] = table
            table.add(key, name, codec)
            return
        self.rules[key] = self.rules[snake_case(key)] = name, codec
        if key == name and codec.plain:
            self.plain[key] = codec.plain

    def read_rare(self, key: str, value: Any, into: Json, notes: Notes) -> None:
        """A key that is null, nested or unknown."""
        if key in self.rules:
            name, codec = self.rules[key]
            if value is not None or codec is ANY:
                into[name] = codec.read(value, notes)
        elif table := self.groups.get(key):
            if value is not None and type(value) is not dict:
                raise Malformed("must be an object")
            for inner_key, inner in (value or {}).items():
                try:
                    table.read_rare(inner_key, inner, into, notes)
                except Malformed as error:
                    error.path.insert(0, inner_key)
                    raise
        elif key not in self.ignored:
            notes.kept.append(Kept(into, self.group, key, value, f"{self.name}.{key}", key == "metadata"))


def shape(name: str, fields: Mapping[str, Codec], variation: Variation) -> Codec:
    """The codec of one object in one schema. `fields` is keyed as in `objects.OBJECTS`."""
    codecs = {key.rstrip("!*"): variation.types.get(key.rstrip("!*"), codec) for key, codec in fields.items()}
    wire_names = {key: variation.names.get(key, key) for key in codecs if key not in variation.lacks}
    table = _Table(name, ignored=frozenset(variation.ignores))
    for wire, key in [*((wire, key) for key, wire in wire_names.items()), *variation.aliases.items()]:
        table.add(wire, key, codecs[key])
    marked = {key[:-1]: key[-1] for key in fields if key[-1] in "!*" and key[:-1] not in variation.optional}
    read = _reader(table, marked, wire_names, variation)
    return Codec(read, _writer(name, codecs, wire_names, variation))


def _reader(table: _Table, marked: dict[str, str], wire_names: dict[str, str], variation: Variation) -> Convert:
    plain_type, ignored = table.plain.get, table.ignored
    rule_for = {key: (name, codec.read) for key, (name, codec) in table.rules.items()}.get
    before, after = variation.before_read, variation.after_read
    always = tuple(name for name, mark in marked.items() if mark == "!")
    in_requests = tuple(marked)
    # In an answer, one of these with a value of the wrong type is dropped and reported.
    spare = {key for key, (name, codec) in table.rules.items() if codec.plain and name not in marked} - {"text", "url"}

    def read(wire: Any, notes: Notes) -> Json:
        if before:
            wire = before(wire)
        if type(wire) is not dict:
            raise Malformed("must be an object")
        result = {}
        for key, value in wire.items():
            if plain_type(key) is type(value):
                result[key] = value
            elif key not in ignored:
                try:
                    if (rule := rule_for(key)) and value is not None:
                        result[rule[0]] = rule[1](value, notes)
                    else:
                        table.read_rare(key, value, result, notes)
                except Malformed as error:
                    if notes.strict or key not in spare:
                        error.path.insert(0, key)
                        raise
                    notes.drop(f"{table.name}.{key}")
        for name in in_requests if notes.strict else always:
            if not result.get(name):
                raise Malformed("cannot be empty" if name in result else "is required", wire_names[name])
        if after:
            after(result, wire, notes)
        return result

    return read


def _writer(name: str, codecs: dict[str, Codec], wire_names: dict[str, str], variation: Variation) -> Convert | None:
    tag, lacks, before, after = variation.tag, variation.lacks, variation.before_write, variation.after_write
    defaults = dict(variation.defaults)
    required = defaults.keys()
    converted = tuple((key, writer) for key in wire_names if (writer := codecs[key].write))
    # A field whose name is another's wire name moves out of the way first.
    order = sorted(wire_names, key=lambda key: key not in wire_names.values())
    moved = tuple((key, *wire_names[key].rpartition(".")[::2]) for key in order if wire_names[key] != key)
    if not (tag or lacks or before or after or defaults or converted or moved):
        return None

    def write(value: Json, notes: Notes) -> Any:
        if before:
            before(value, notes)
        for key in lacks:
            if key in value and value.pop(key):
                notes.drop(f"{name}.{key}")
        if not required <= value.keys():
            value.update(defaults | value)
        for key, convert in converted:
            if key in value:
                try:
                    value[key] = convert(value[key], notes)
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
