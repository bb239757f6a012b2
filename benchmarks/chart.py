"""One SVG chart of the rows that are measured against nginx."""

import math
from html import escape

WIDTH, LEFT, RIGHT, TOP, STEP = 760, 290, 690, 78, 30
# It paints its own background, so it stays readable where the page's theme is not the system's.
STYLE = """
svg { --page: #ffffff; --ink: #1f2328; --soft: #59636e; --grid: #d1d9e0; --bar: #0969da; --over: #bc4c00 }
@media (prefers-color-scheme: dark) {
  svg { --page: #0d1117; --ink: #f0f6fc; --soft: #9198a1; --grid: #3d444d; --bar: #4493f8; --over: #db6d28 }
}
text { font: 13px system-ui, sans-serif; fill: var(--ink) }
.title { font-size: 16px; font-weight: 600 } .soft { fill: var(--soft) }
.page { fill: var(--page) } .met { fill: var(--bar) } .missed { fill: var(--over) }
.grid { stroke: var(--grid) } .target { stroke: var(--ink); stroke-width: 2 }
"""
TITLE = "What the gateway costs, as a multiple of nginx's plain proxying"


def bars(results):
    """The dialect pairs would crowd out the rest, so only the slowest is drawn."""
    compared = [result for result in results if result.baseline and result.baseline.label == "nginx"]
    sends = [result for result in compared if result.row.name.startswith("send/")]
    if len(sends) > 1:
        yield f"1 KB send, slowest of {len(sends)} dialect pairs", max(sends, key=lambda result: result.value)
        compared = [result for result in compared if result not in sends]
    for result in compared:
        yield result.row.title, result


def draw(results):
    rows = list(bars(results))
    largest = max((max(result.value, result.row.bound) for _, result in rows), default=1)
    tick = math.ceil(largest / 12)
    end, bottom = math.ceil(largest / tick) * tick, TOP + STEP * len(rows)

    def x(value):
        return round(LEFT + (RIGHT - LEFT) * value / end, 1)

    shapes = [
        f'<rect class="page" width="{WIDTH}" height="{bottom + 40}" rx="6"/>',
        f'<text class="title" x="20" y="32">{TITLE}</text>',
        '<text class="soft" x="20" y="54">CPU time, or latency added. Shorter is better; a mark is the target.</text>',
    ]
    for value in range(0, end + 1, tick):
        shapes.append(f'<path class="grid" d="M{x(value)} {TOP}V{bottom}"/>')
        shapes.append(f'<text class="soft" x="{x(value)}" y="{bottom + 20}" text-anchor="middle">{value}</text>')
    for index, (title, result) in enumerate(rows):
        y, verdict = TOP + STEP * index, "met" if result.met else "missed"
        shapes += [
            f'<text x="{LEFT - 12}" y="{y + 20}" text-anchor="end">{escape(title, quote=False)}</text>',
            f'<rect class="{verdict}" x="{LEFT}" y="{y + 7}" width="{x(result.value) - LEFT:.1f}" height="16"/>',
            f'<path class="target" d="M{x(result.row.bound)} {y + 3}v24"/>',
            f'<text x="{WIDTH - 20}" y="{y + 20}" text-anchor="end">{result.value:.1f} ×</text>',
        ]
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" viewBox="0 0 {WIDTH} {bottom + 40}" role="img">'
    return "\n".join([head, f"<title>{TITLE}</title>", f"<style>{STYLE}</style>", *shapes, "</svg>\n"])
