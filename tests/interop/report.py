"""Put the matrix's cells and their verdicts into words."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator

from tests.interop.verdict import Cell, Exemption, Verdict, disproved, judge

MARKS = {Verdict.EXCUSED: "-", Verdict.WORSE: "!", Verdict.FAILS: "F"}
LEGEND = "Each cell is the direct result, then the gateway's: + passed, - failed, F has no listed cause, ! is worse."


def grouped(cells: Iterable[Cell], key: Callable[[Cell], Hashable]) -> dict:
    groups = defaultdict(list)
    for cell in cells:
        groups[key(cell)].append(cell)
    return groups


def pair(cell: Cell) -> str:
    return f"{cell.client} -> {cell.agent}"


def grid(cells: list[Cell], exemptions: list[Exemption]) -> Iterator[str]:
    """Yield a row for each pair, with a column for each scenario."""
    pairs = grouped(cells, pair)
    width = max(map(len, pairs)) + 2
    for n, scenario in enumerate(grouped(cells, lambda cell: cell.scenario)):
        yield " " * width + "|  " * n + scenario
    for name, row in pairs.items():
        marks = (("+" if cell.direct is None else "-") + MARKS.get(judge(cell, exemptions), "+") for cell in row)
        yield name.ljust(width) + " ".join(marks)
    yield LEGEND


def scores(cells: list[Cell], exemptions: list[Exemption]) -> tuple[str, str]:
    """Say how much of what a pair can do passed directly, and through the gateway."""
    possible = [cell for cell in cells if judge(cell, exemptions) is not Verdict.EXCUSED]

    def score(problems: list[str | None]) -> str:
        passed = problems.count(None)
        return "·" if not passed else "ok" if passed == len(problems) else f"{passed}/{len(problems)}"

    return score([cell.direct for cell in possible]), score([cell.gateway for cell in possible])


def summary(cells: list[Cell], exemptions: list[Exemption]) -> Iterator[str]:
    """Yield a Markdown table with a row for each client and a column for each agent."""
    agents = list(grouped(cells, lambda cell: cell.agent))
    yield f"| Client \\ agent | {' | '.join(agents)} |"
    yield "|---" * (len(agents) + 1) + "|"
    for client, row in grouped(cells, lambda cell: cell.client).items():
        texts = (" → ".join(scores(each, exemptions)) for each in grouped(row, pair).values())
        yield f"| {client} | {' | '.join(texts)} |"


def faults(cells: list[Cell], exemptions: list[Exemption]) -> Iterator[str]:
    for verdict in (Verdict.FAILS, Verdict.WORSE):
        found = (cell for cell in cells if judge(cell, exemptions) is verdict)
        for (name, detail), alike in grouped(found, lambda cell: (pair(cell), cell.gateway)).items():
            yield f"{verdict.name} {name}: {', '.join(cell.scenario for cell in alike)}: {' '.join(detail.split())}"


def outdated(cells: list[Cell], exemptions: list[Exemption]) -> Iterator[str]:
    for exemption in exemptions:
        for scenario, passed in grouped(disproved(exemption, cells), lambda cell: cell.scenario).items():
            yield f'OUTDATED exemption "{exemption.cause}": {scenario} passes for {", ".join(map(pair, passed))}'


def totals(cells: list[Cell], exemptions: list[Exemption]) -> Iterator[str]:
    counts = Counter(judge(cell, exemptions) for cell in cells)
    for verdict in Verdict:
        yield f"{counts[verdict]:6} of {len(cells)} cells: {verdict.value}"
    direct, gateway = zip(*(scores(each, exemptions) for each in grouped(cells, pair).values()), strict=True)
    yield f"Of {len(direct)} pairs, {direct.count('ok')} pass directly and {gateway.count('ok')} through the gateway."


def report(cells: list[Cell], exemptions: list[Exemption]) -> str:
    sections = ("\n".join(section(cells, exemptions)) for section in (grid, summary, outdated, faults, totals))
    return "\n\n".join(filter(None, sections))
