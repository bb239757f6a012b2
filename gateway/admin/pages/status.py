"""The status page lists the known agents that its reader may reach."""

from html import escape
from string import Template
from urllib.parse import urlencode

from aiohttp import web

from gateway.admin.inspection import authenticate_reader, known_agents
from gateway.admin.pages.files import page, static
from gateway.core.callers import ANONYMOUS
from gateway.core.gateway import Gateway
from gateway.downstream.http.forwarded import base_url
from gateway.protocol.schemas import Json

ROWS_PER_PAGE = 100
_UNITS = (("d", 86400), ("h", 3600), ("min", 60))
_STATES = {"Missed": "error", "Resolved": "good", "Not called yet": "idle"}
_NOTHING = '<span class="muted">&ndash;</span>'


async def status_page(gateway: Gateway, request: web.BaseRequest) -> web.Response:
    caller, setup = authenticate_reader(gateway, request), gateway.setup
    known = known_agents(gateway, caller)
    if not known:
        base = escape(base_url(request, setup.settings))
        key = " -H 'A2A-Gateway-Key: ...'" if caller.name else ""
        return page("Agents", Template(static("no-agents.html")).substitute(base=base, key=key))
    wanted = request.query.get("q", "").strip()[:200]
    rows = [row for row in known if wanted.lower() in row["agent"].lower()]
    rows.sort(key=lambda row: list(_STATES).index(_state(row)))
    pages = max(1, -(-len(rows) // ROWS_PER_PAGE))
    asked = request.query.get("page", "")[:9]
    number = min(max(1, int(asked)), pages) if asked.isdecimal() else 1
    # If keys are in use, the validator hides configured agents from a reader with no key, so they get no Grade link.
    ungraded = setup.directory.configured if setup.admission.callers.keys_in_use and caller is ANONYMOUS else ()
    shown = [_row(row, row["agent"] not in ungraded) for row in rows[(number - 1) * ROWS_PER_PAGE :][:ROWS_PER_PAGE]]
    states = [_state(row) for row in known]
    main = Template(static("agents.html")).substitute(
        totals="".join(_badge(state, f"{states.count(state)} {state.lower()}") for state in _STATES if state in states),
        wanted=escape(wanted),
        rows="\n".join(shown) or '<tr><td colspan="6">No known agent has that in its name.</td></tr>',
        pager=_pager(wanted, number, pages) if pages > 1 else "",
    )
    return page("Agents", main)


def _state(row: Json) -> str:
    miss, age = row["last_miss"], row["card_age_seconds"]
    if miss and (age is None or miss["age_seconds"] < age):
        return "Missed"
    return "Not called yet" if age is None else "Resolved"


def _badge(state: str, text: str) -> str:
    return f'<span class="badge {_STATES[state]}">{text}</span>'


def _row(row: Json, with_grade: bool) -> str:
    name, state, miss, age = escape(row["agent"]), _state(row), row["last_miss"], row["card_age_seconds"]
    links = {"Resolution": f"{row['path'][1:]}resolution"}
    if with_grade:
        links["Grade"] = "validate?" + urlencode({"url": row["agent"]})
    cells = {
        "Endpoint": row["endpoint"] and f"<code>{escape(row['endpoint'])}</code>",
        "Dialect": row["dialect"] and f'<code class="whole">{row["dialect"]}</code>',
        "Card age": age is not None and _duration(age),
        "Last miss": miss
        and (
            f"<details><summary><code>{miss['reason']}</code> {_duration(miss['age_seconds'])} ago</summary>"
            f"<p>{escape(miss['message'].partition(': ')[2])}</p></details>"
        ),
    }
    facts = "".join(f'<td data-label="{label}">{html or _NOTHING}</td>' for label, html in cells.items())
    anchors = " ".join(
        f'<a href="{escape(url)}" aria-label="{text} of {name}">{text}</a>' for text, url in links.items()
    )
    return f'<tr><th scope="row">{name}<br>{_badge(state, state)}</th>{facts}<td class="links">{anchors}</td></tr>'


def _duration(seconds: int) -> str:
    return next((f"{seconds // size}&nbsp;{unit}" for unit, size in _UNITS if seconds >= size), f"{seconds}&nbsp;s")


def _pager(wanted: str, number: int, pages: int) -> str:
    def link(text: str, to: int) -> str:
        return f'<a href="?{escape(urlencode({"q": wanted, "page": to}))}">{text}</a>' if 1 <= to <= pages else ""

    middle = f"<span>Page {number} of {pages}</span>"
    return (
        f'<nav class="pager" aria-label="Pages">{link("Previous", number - 1)}{middle}{link("Next", number + 1)}</nav>'
    )
