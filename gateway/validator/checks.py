"""The validator's checks. Each yields every place that has one kind of fault; `rules` adds the code and the remedy."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

from gateway.protocol.cards.fields import SCHEME_TYPES
from gateway.protocol.cards.reading import CARD_PATH, LEGACY_CARD_PATH, field, items, text
from gateway.protocol.cards.security import read_requirements, read_scheme
from gateway.protocol.errors import GatewayError, Reason
from gateway.protocol.text import quoted
from gateway.protocol.urls import bracketed
from gateway.protocol.versions import major_minor
from gateway.validator.places import MAX_ITEMS, Finding, Path
from gateway.validator.shapes import absent_fields, is_blank, type_name, wrong_types
from gateway.validator.subject import Entry, Outcome, Served, Subject

Check = Callable[[Subject], Iterable[Finding]]

SLOW_SECONDS = 2
_REQUIREMENTS = ("securityRequirements", "security")
STANDARD_BINDINGS = {"jsonrpc": "JSONRPC", "rest": "HTTP+JSON", "grpc": "GRPC"}
_BINDING_EXPLANATION = ': it is the field that says "JSONRPC", "HTTP+JSON" or "GRPC"'


def _missing_or_empty(value: Any) -> str:
    return "is missing" if value is None else "is empty"


def no_text(name: str) -> Check:
    def check(subject: Subject) -> Iterator[Finding]:
        if not text(subject.card, name):
            value = field(subject.card, name)
            yield Finding(
                (name,), _missing_or_empty(value) if is_blank(value) else f"is {type_name(value)}, but must be a string"
            )

    return check


def blank(name: str) -> Check:
    return lambda subject: (
        [Finding((name,), _missing_or_empty(value))] if is_blank(value := field(subject.card, name)) else []
    )


def blank_in_skills(name: str) -> Check:
    def check(subject: Subject) -> Iterator[Finding]:
        for index, skill in subject.skills:
            if is_blank(value := field(skill, name)):
                yield Finding(("skills", index, name), _missing_or_empty(value))

    return check


def required_fields(subject: Subject) -> Iterator[Finding]:
    """Find the required fields that the objects inside a card lack, apart from those with a rule of their own."""
    for path, value in absent_fields(subject.card, ("description", "tags"), _is_null_or_blank_text):
        if len(path) > 1 and field(subject.card, str(path[0])):
            explanation = _BINDING_EXPLANATION if path[-1] in ("protocolBinding", "transport") else ""
            yield Finding(path, _missing_or_empty(value) + explanation)


def _is_null_or_blank_text(value: Any) -> bool:
    return value is None or (type(value) is str and not value.strip())


def duplicate_skill_ids(subject: Subject) -> Iterator[Finding]:
    first: dict[str, int] = {}
    for index, skill in subject.skills_with("id"):
        if (name := text(skill, "id")) and first.setdefault(name, index) != index:
            yield Finding(("skills", index, "id"), f"is {quoted(name)}, and so is skills[{first[name]}].id")


def undefined_schemes(subject: Subject) -> Iterator[Finding]:
    declared = field(subject.card, "securitySchemes")
    holders: list[tuple[Path, Any]] = [((), subject.card)]
    holders += [(("skills", index), skill) for index, skill in subject.skills_with(*_REQUIREMENTS)]
    for path, holder in holders:
        # A card for both versions has both lists, and each client reads its own.
        listed = ((key, *each) for key in _REQUIREMENTS for each in enumerate(items(holder, key)) if each[1])
        for key, index, entry in listed:
            for name in (name for requirement in read_requirements({key: [entry]}) for name in requirement):
                if declared and type(declared) is not dict:
                    problem = f"is {type_name(declared)}, not an object, so the required {quoted(name)} is not declared"
                    yield Finding(("securitySchemes",), problem)
                elif name not in (declared or ()):
                    yield Finding((*path, key, index), f"requires {quoted(name)}, which is not in securitySchemes")


def unreadable_schemes(subject: Subject) -> Iterator[Finding]:
    declared = field(subject.card, "securitySchemes")
    for name, wire in islice(declared.items(), MAX_ITEMS) if type(declared) is dict else ():
        path, scheme = ("securitySchemes", name), read_scheme(wire)
        if not scheme:
            kind = text(wire, "type")
            problem = f"has the type {quoted(kind)}, which is unknown or lacks a field that it needs"
            yield Finding(path, problem if kind else "is no scheme that A2A defines")
        # The gateway accepts a scheme without a type, flows or a location, but the SDKs do not.
        elif not scheme.states_type:
            yield Finding(path, f'has no "type"; its fields are those of the type "{scheme.kind}"')
        elif scheme.kind == "oauth2" and not scheme.fields["flows"]:
            yield Finding(path, 'has no "flows", such as "clientCredentials", so clients cannot get a token')
        elif scheme.kind == "apiKey" and not _has_location(wire):
            yield Finding(path, 'does not say where the key goes, with "in" (in A2A 1.0, "location")')


def _has_location(api_key: Any) -> bool:
    shapes = (api_key, field(api_key, SCHEME_TYPES["apiKey"].wrapper), field(field(api_key, "scheme"), "value"))
    return any(text(shape, name) for shape in shapes for name in ("in", "location"))


def _unusable(entry: Entry, miss: GatewayError) -> Finding:
    """Say why the gateway cannot use an entry, at the field that is to blame."""
    declared = entry.declared
    if miss.reason is Reason.UNSUPPORTED_BINDING:
        if not declared.binding:
            return Finding(entry.binding_path, 'is missing, and "type" is no field of an A2A interface')
        return Finding(entry.binding_path, f"is {quoted(declared.binding)}, which is no binding of A2A")
    path = entry.version_path if miss.reason is Reason.UNSUPPORTED_VERSION else entry.url_path
    return Finding(path, f"{declared.url_field} {miss.problem}.", is_sentence=True)


def no_endpoint(subject: Subject) -> Iterator[Finding]:
    if subject.miss and subject.miss.reason is Reason.NO_ENDPOINT:
        path: Path = ("supportedInterfaces",) if field(subject.card, "supportedInterfaces") is not None else ("url",)
        problem = subject.miss.detail
        if mistyped := next(wrong_types({"supportedInterfaces": field(subject.card, "supportedInterfaces")}), None):
            problem += f" {mistyped.sentence()}"
        yield Finding(subject.entries[0].url_path if subject.entries else path, problem, is_sentence=True)


def nothing_usable(reason: Reason) -> Check:
    def check(subject: Subject) -> Iterator[Finding]:
        if subject.miss and subject.miss.reason is reason:
            for entry in subject.entries:
                if entry.miss and entry.miss.reason is reason:
                    yield _unusable(entry, entry.miss)

    return check


def unusable_interfaces(subject: Subject) -> Iterator[Finding]:
    # A2A lets a card add bindings of its own.
    excused = (Reason.UNSUPPORTED_BINDING, subject.miss and subject.miss.reason)
    for entry in subject.entries:
        if entry.miss and entry.miss.reason not in excused:
            yield _unusable(entry, entry.miss)


def plain_http(subject: Subject) -> Iterator[Finding]:
    for entry in subject.entries:
        if entry.interface and entry.interface.url.scheme == "http" and not entry.is_grpc:
            yield Finding(entry.url_path, f"is {entry.interface.written}, which is plain http")


def relative_urls(subject: Subject) -> Iterator[Finding]:
    for entry in subject.entries:
        if entry.interface and entry.declared.url.lstrip().startswith("/"):
            yield Finding(entry.url_path, f"is relative; the gateway reads it as {entry.interface.written}")


def urls_for_grpc(subject: Subject) -> Iterator[Finding]:
    for entry in subject.entries:
        if entry.interface and entry.has_url_for_grpc:
            url = entry.interface.url
            problem = f'is {entry.interface.written}, which a gRPC client needs as "{bracketed(url.host)}:{url.port}"'
            yield Finding(entry.url_path, problem)


def misspelled_bindings(subject: Subject) -> Iterator[Finding]:
    for entry in subject.entries:
        written, known = entry.declared.binding, entry.declared.known_binding
        if known and written != STANDARD_BINDINGS[known]:
            yield Finding(entry.binding_path, f'is {quoted(written)}, which A2A spells "{STANDARD_BINDINGS[known]}"')


def _stated_versions(subject: Subject) -> list[tuple[Path, Any]]:
    listed = items(subject.card, "supportedInterfaces")[:MAX_ITEMS]
    if field(lone := field(subject.card, "supportedInterfaces"), "protocolVersion"):
        # The card has one interface in place of a list. Another rule reports that, and the version counts as stated.
        return [(("supportedInterfaces", "protocolVersion"), field(lone, "protocolVersion"))]
    holders: list[tuple[Path, Any]] = [(("supportedInterfaces", index), each) for index, each in enumerate(listed)]
    holders = [(path, holder) for path, holder in holders if type(holder) is dict] or [((), subject.card)]
    return [((*path, "protocolVersion"), field(holder, "protocolVersion")) for path, holder in holders]


def no_protocol_version(subject: Subject) -> Iterator[Finding]:
    return (Finding(path, _missing_or_empty(stated)) for path, stated in _stated_versions(subject) if is_blank(stated))


def unclear_protocol_version(subject: Subject) -> Iterator[Finding]:
    in_doubt = any(not (entry.declared.certain or entry.is_in_10_shape) for entry in subject.entries)
    for path, stated in _stated_versions(subject):
        if type(stated) is str and stated.strip() and not major_minor(stated):
            yield Finding(path, f"is {quoted(stated)}, which is no version number")
        elif len(path) == 1 and major_minor(stated) and in_doubt:
            yield Finding(path, f"is {quoted(stated)}, but the card has the shape of 0.3, with no supportedInterfaces")


def probed(outcome: Outcome) -> Check:
    def check(subject: Subject) -> Iterator[Finding]:
        # Only the extra can probe over gRPC, and a grade is the same with and without it.
        for probe in (each for each in subject.probes if not each.is_grpc):
            # An endpoint that is blocked for being plain http is charged only as `endpoint_not_https`.
            if probe.outcome == outcome and not (outcome == "blocked" and probe.interface.url.scheme == "http"):
                yield Finding(subject.path_of(probe.interface), probe.sentence(), is_sentence=True)

    return check


def _served_check(describe_fault: Callable[[Served], str | None]) -> Check:
    """Make a check from a function that looks at how the card was served, and returns a sentence or None."""

    def check(subject: Subject) -> Iterator[Finding]:
        if subject.served and (sentence := describe_fault(subject.served)) is not None:
            yield Finding((), sentence, is_sentence=True)

    return check


def _redirects(served: Served) -> str:
    return f"{served.hops[0]} redirects to {', and that to '.join(map(str, served.hops[1:]))}."


@_served_check
def one_redirect(served: Served) -> str | None:
    return _redirects(served) if len(served.hops) == 2 else None


@_served_check
def several_redirects(served: Served) -> str | None:
    return _redirects(served) if len(served.hops) > 2 else None


@_served_check
def legacy_path(served: Served) -> str | None:
    if served.at_current_path is None:
        return None
    return f"The card is at {LEGACY_CARD_PATH}, but {CARD_PATH} {served.at_current_path}."


@_served_check
def not_served_as_json(served: Served) -> str | None:
    if served.media_type == "application/json" or served.media_type.endswith("+json"):
        return None
    how = f"as {quoted(served.media_type)}" if served.media_type else "with no Content-Type"
    return f"The card is served {how}."


@_served_check
def slow(served: Served) -> str | None:
    return f"The card took {served.seconds:.1f} s, over {SLOW_SECONDS} s." if served.seconds > SLOW_SECONDS else None


@_served_check
def no_cors(served: Served) -> str | None:
    return None if served.readable_by_browsers else "Clients that run in a browser cannot read the card."
