"""Decides whether clients of 0.3 and of 1.0 could use a card as it is, with no gateway."""

from itertools import islice

from gateway.protocol.cards.reading import field
from gateway.protocol.schemas import Json
from gateway.protocol.versions import spoken_as
from gateway.validator.checks import STANDARD_BINDINGS
from gateway.validator.places import Path, field_name_in_any_skill
from gateway.validator.shapes import absent_fields, wrong_types
from gateway.validator.subject import Entry, Subject

_MAX_PATHS_READ = 200
_MAX_FIELDS_NAMED = 10


def direct_use(subject: Subject) -> Json:
    card, entries = subject.card, subject.entries
    wrong = [finding.path for finding in islice(wrong_types(card), _MAX_PATHS_READ)]
    # Clients of 0.3 insist on every required field. Those of 1.0 read proto-JSON, where absent means empty.
    absent = [path for path, _ in absent_fields(card) if path[0] != "supportedInterfaces"][:_MAX_PATHS_READ]
    old = [entry for entry in entries if not entry.is_in_10_shape] if field(card, "url") is not None else []
    new = [entry for entry in entries if entry.is_in_10_shape]
    return {
        "0.3": _verdict(subject, "0.3", old, "url", absent, [p for p in wrong if p[0] != "supportedInterfaces"]),
        "1.0": _verdict(subject, "1.0", new, "supportedInterfaces", [], wrong),
    }


def _verdict(
    subject: Subject, version: str, entries: list[Entry], endpoint_field: str, absent: list[Path], wrong: list[Path]
) -> Json:
    obstacles = [_obstacle(subject, entry, version) for entry in entries]
    if not entries:
        absent = [(endpoint_field,), *absent]
    elif all(obstacles):
        wrong = [obstacles[0], *wrong]
    missing, invalid = _names(absent), _names(wrong)
    needs = [f"{what} {', '.join(names)}" for what, names in (("needs", missing), ("cannot use", invalid)) if names]
    message = f"A {version} client {' and '.join(needs) or 'can use this card directly'}."
    return {"usable": not needs, "missing": missing, "invalid": invalid, "message": message}


def _names(paths: list[Path]) -> list[str]:
    return list(dict.fromkeys(map(field_name_in_any_skill, paths)))[:_MAX_FIELDS_NAMED]


def _obstacle(subject: Subject, entry: Entry, version: str) -> Path:
    """Return the path of the field that keeps a client of that version from using an entry, or () if none does."""
    declared = entry.declared
    if declared.binding not in STANDARD_BINDINGS.values():
        return entry.binding_path
    if spoken_as(declared.version) != version or (version == "1.0" and not declared.certain):
        return entry.version_path
    if not entry.interface or entry.has_url_for_grpc or declared.url.lstrip().startswith("/"):
        return entry.url_path
    failed = [probe.interface for probe in subject.probes if probe.outcome in ("not_a2a", "other_version")]
    return entry.url_path if entry.interface in failed else ()
