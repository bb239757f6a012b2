"""Builds the report on a card: its issues, its grade and its route. It does no I/O."""

from collections.abc import Iterator
from itertools import islice

from gateway.config.settings import AgentLimits
from gateway.protocol.cards.interfaces import MISS_PRIORITY, usable_interfaces
from gateway.protocol.cards.reading import card_too_large, parse_object, require_card, text
from gateway.protocol.errors import CardDefect, GatewayError, Reason
from gateway.protocol.schemas import Json
from gateway.protocol.text import printable
from gateway.validator.clients import direct_use
from gateway.validator.places import MAX_ITEMS, Finding, Path, as_written, field_name, json_path, line_finder
from gateway.validator.rules import RULES, Level, Rule
from gateway.validator.subject import Subject

PENALTIES: dict[Level, int] = {"error": 25, "warning": 6, "tip": 1}
BEST_WITH_AN_ERROR = 49
GRADES = {"A": 90, "B": 75, "C": 60, "D": 40, "F": 0}
_MORE_PLACES_NAMED = 3
_NOT_A_CARD = (
    "Nothing marks this as an A2A card, so the gateway refuses it: "
    "it has no list of skills, and no protocolVersion, supportedInterfaces or defaultInputModes."
)
_FIX_JSON = "Look there, and just before, for a missing or extra comma, quote or bracket, a comment or a code fence."


def grade_text(body: bytes, where: str, limits: AgentLimits, *, lines: bool = True) -> Json:
    """Return the report on a card from a file or a request. `where` names the card in messages."""
    try:
        if len(body) > limits.max_card_bytes:
            raise card_too_large(where, limits.max_card_bytes)
        card = parse_object(body, where, limits)
    except GatewayError as miss:
        return no_card(miss)
    route: Json | GatewayError
    try:
        interface = usable_interfaces(require_card(card, where), "", None)[0]
        route = {"endpoint": interface.written, "dialect": interface.dialect.name, "certain": interface.certain}
    except GatewayError as miss:
        route = miss.without_traceback()
    return grade(Subject(card), route, body if lines else None)


def grade(subject: Subject, route: Json | GatewayError, body: bytes | None = None) -> Json:
    """Return the report. `route` is the gateway's route for the card, or its miss. `body` gives the line numbers."""
    found = list(_broken_rules(subject))
    if isinstance(route, GatewayError):
        # A card that the gateway refuses must not pass, unless the extra would help. Usually a rule reports the cause.
        lacks_extra = subject.offers_grpc and route.reason in MISS_PRIORITY
        explained = lacks_extra or any(rule.level == "error" for rule, _, _ in found)
        if route.reason is Reason.SIGNATURE_INVALID or not explained:
            problem = _NOT_A_CARD if route.reason is Reason.CARD_INVALID else route.detail
            found.insert(0, (RULES[route.reason], [Finding((), problem, is_sentence=True)], 1))
        route = _route_miss(route)
    line_of = line_finder(body) if body else None
    read_in_part = any(len(each) > MAX_ITEMS for each in subject.card.values() if type(each) in (list, dict))
    issues = []
    for rule, findings, count in found:
        path, *others = (as_written(subject.card, finding.path) for finding in findings)
        problem = findings[0]._replace(path=path).sentence()
        issue = _issue(rule, path, problem + _other_places(path, others, count, read_in_part), count)
        issues.append(issue | {"line": line_of(path)} if line_of else issue)
    name = printable(text(subject.card, "name"), 120) or None
    return _scored(issues) | {"name": name, "route": route, "clients": direct_use(subject)}


def no_card(miss: GatewayError) -> Json:
    """Return the report for a miss that left no JSON object to grade."""
    rule, position = RULES[miss.reason], {}
    if miss.reason is Reason.BLOCKED:
        rule = rule._replace(remedy=f"{rule.remedy} {miss.hint}".strip())
    elif miss.reason is Reason.CARD_INVALID and miss.position:
        rule, position = rule._replace(remedy=_FIX_JSON), {"line": miss.position.line, "column": miss.position.column}
    elif miss.kind is CardDefect.HTML:
        rule = rule._replace(remedy=miss.hint)
    issue = _issue(rule, (), miss.detail, 1) | position
    return _scored([issue], score=0) | {"name": None, "route": _route_miss(miss), "clients": None}


def _broken_rules(subject: Subject) -> Iterator[tuple[Rule, list[Finding], int]]:
    """Yield each rule that is broken, with its first few findings and the number of all of them."""
    charged: set[Path] = set()
    for rule in RULES.values():
        first, count, taken = [], 0, set()
        findings = rule.check(subject) if rule.check else ()
        for finding in islice(findings, MAX_ITEMS if rule.level == "error" else None):
            if rule.level == "error" or finding.path not in charged:
                count += 1
                if count <= 1 + _MORE_PLACES_NAMED:
                    first.append(finding)
                taken.add(finding.path)
        # Once a field of a list item is charged, the item is not charged again for not being an object.
        charged.update(path for path in taken if path)
        charged.update(path[:-1] for path in taken if len(path) == 3)
        if first:
            yield rule, first, count


def _other_places(path: Path, others: list[Path], count: int, read_in_part: bool) -> str:
    if count == 1:
        return ""
    names = [field_name(other) for other in dict.fromkeys(others) if other != path]
    more = ", ..." if count > 1 + len(others) else ""
    number = f"at least {count}" if read_in_part or count >= MAX_ITEMS else count
    return f" This is the first of {number} places" + (f" (also {', '.join(names)}{more})." if names else ".")


def _issue(rule: Rule, path: Path, problem: str, count: int) -> Json:
    issue = {"level": rule.level, "code": rule.code, "path": json_path(path), "message": f"{problem} {rule.remedy}"}
    return issue | {"problem": problem, "remedy": rule.remedy, "count": count}


def _route_miss(miss: GatewayError) -> Json:
    return {"reason": miss.reason.value, "message": miss.detail}


def _scored(issues: list[Json], score: int = 100) -> Json:
    counts = {level: sum(issue["level"] == level for issue in issues) for level in PENALTIES}
    score = max(0, score - sum(PENALTIES[level] * count for level, count in counts.items()))
    score = min(score, BEST_WITH_AN_ERROR) if counts["error"] else score
    letter = next(letter for letter, least in GRADES.items() if score >= least)
    return {"ok": not counts["error"], "score": score, "grade": letter, "counts": counts, "issues": issues}
