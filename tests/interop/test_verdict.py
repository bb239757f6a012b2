"""The matrix fails when the gateway does harm, and no exemption can hide that."""

import pytest

from tests.interop.report import report
from tests.interop.verdict import Cell, Exemption, acceptable

EXEMPTIONS = [Exemption("old-*", "* but new-rest", "cancel list", "the old client cannot")]
PASSED, FAILED = None, "it broke"


@pytest.mark.parametrize(
    ("cell", "accepted"),
    [
        (Cell("new-rest", "old-rest", "cancel", FAILED, PASSED), True),
        (Cell("old-rest", "old-rest", "cancel", FAILED, FAILED), True),
        (Cell("old-rest", "old-rest", "cancel", PASSED, FAILED), False),
        (Cell("new-rest", "old-rest", "cancel", PASSED, FAILED), False),
        (Cell("new-rest", "old-rest", "cancel", FAILED, FAILED), False),
        (Cell("old-rest", "new-rest", "cancel", FAILED, FAILED), False),
        (Cell("old-rest", "old-rest", "stream", FAILED, FAILED), False),
        (Cell("new-rest", "old-rest", "cancel", FAILED, ""), False),
    ],
)
def test_one_cell_decides_the_run(cell, accepted):
    assert acceptable([Cell("new-rest", "new-rest", "card", PASSED, PASSED), cell], EXEMPTIONS) is accepted


def test_report_shows_both_routes_and_names_each_fault():
    results = {
        "card": (PASSED, PASSED),
        "reply": (FAILED, PASSED),
        "task": (PASSED, FAILED),
        "stream": (FAILED, FAILED),
        "cancel": (FAILED, FAILED),
        "list": (FAILED, PASSED),
    }
    cells = [Cell("old-rest", "old-rest", scenario, *result) for scenario, result in results.items()]

    lines = report(cells, EXEMPTIONS).splitlines()

    assert "old-rest -> old-rest  ++ -+ +! -F -- -+" in lines
    assert "| old-rest | 2/5 → 3/5 |" in lines
    assert [line for line in lines if line.startswith(("OUTDATED", "FAILS", "WORSE"))] == [
        'OUTDATED exemption "the old client cannot": list passes for old-rest -> old-rest',
        "FAILS old-rest -> old-rest: stream: it broke",
        "WORSE old-rest -> old-rest: task: it broke",
    ]
