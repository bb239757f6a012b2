"""Judge what the scenarios gave, directly and through the gateway."""

from enum import Enum
from fnmatch import fnmatch
from typing import NamedTuple


class Cell(NamedTuple):
    """One scenario of one pair. Each route has the reason why it failed, or None."""

    client: str
    agent: str
    scenario: str
    direct: str | None
    gateway: str | None


def matches(name: str, pattern: str) -> bool:
    """A pattern is a list of globs, and may go on with "but" and the globs to leave out."""
    wanted, _, unwanted = pattern.partition(" but ")
    return any(fnmatch(name, glob) for glob in wanted.split()) and not (unwanted and matches(name, unwanted))


class Exemption(NamedTuple):
    """Scenarios that one end cannot do at all. The first three fields are patterns for `matches`."""

    clients: str
    agents: str
    scenarios: str
    cause: str

    def covers(self, cell: Cell) -> bool:
        return (
            matches(cell.client, self.clients)
            and matches(cell.agent, self.agents)
            and matches(cell.scenario, self.scenarios)
        )


class Verdict(Enum):
    PASSES = "passes through the gateway"
    EXCUSED = "fails both ways, because an SDK cannot do it"
    WORSE = "passes directly and fails through the gateway"
    FAILS = "fails both ways, with no listed cause"


def judge(cell: Cell, exemptions: list[Exemption]) -> Verdict:
    if cell.gateway is None:
        return Verdict.PASSES
    if cell.direct is None:
        return Verdict.WORSE
    return Verdict.EXCUSED if any(exemption.covers(cell) for exemption in exemptions) else Verdict.FAILS


def acceptable(cells: list[Cell], exemptions: list[Exemption]) -> bool:
    return all(judge(cell, exemptions) in (Verdict.PASSES, Verdict.EXCUSED) for cell in cells)


def disproved(exemption: Exemption, cells: list[Cell]) -> list[Cell]:
    """Return the cells that the exemption calls impossible, and that passed on some route."""
    return [cell for cell in cells if exemption.covers(cell) and None in (cell.direct, cell.gateway)]
