"""The chart of a table's rows per segment, as Markdown for Dagster's UI.

Dagster removes HTML from Markdown but shows an image at a `data:` address, so the chart is an SVG
image inside the text. Its size does not grow with the number of segments.
"""

from base64 import b64encode
from collections.abc import Iterator, Sequence
from heapq import nlargest
from html import escape
from statistics import median_low

from seg_assets.orchestration import markdown

MAX_BARS = 150
MAX_LABELS = 32
MAX_LABEL_LENGTH = 22
LARGEST_LISTED = 5

_WIDTH, _PLOT_HEIGHT = 760, 200
_LEFT, _RIGHT, _TOP = 100, 10, 15
_PLOT_WIDTH, _BASE = _WIDTH - _LEFT - _RIGHT, _TOP + _PLOT_HEIGHT
# An image cannot follow the UI's theme, so these show on both white and black.
_BAR_COLOUR, _TEXT_COLOUR = "#6c63e6", "#7a8194"

Sizes = Sequence[tuple[str, int]]
"""Each segment's key and its number of rows, in the table's order."""


def rows_per_segment(sizes: Sizes) -> str:
    """A bar chart, and the largest segments. Past `MAX_BARS`, adjacent segments share a bar."""
    if not sizes:
        return "The table has no segments."
    step = -(-len(sizes) // MAX_BARS)
    bars = [max(sizes[n : n + step], key=_rows) for n in range(0, len(sizes), step)]
    summary = f"Segments: {len(sizes):,}. Median rows: {median_low(map(_rows, sizes)):,}."
    if step > 1:
        summary += f" Each bar is the largest of {step:,} adjacent segments."
    image = b64encode(_svg(bars).encode()).decode()
    largest = [(key, f"{rows:,}") for key, rows in nlargest(LARGEST_LISTED, sizes, key=_rows)]
    return (
        f"![Rows per segment](data:image/svg+xml;base64,{image})\n\n{summary}\n\n"
        + markdown.table(("largest segments", "rows"), largest)
    )


def _rows(size: tuple[str, int]) -> int:
    return size[1]


def _svg(bars: Sizes) -> str:
    ticks = _ticks(max(map(_rows, bars)))
    slot = min(_PLOT_WIDTH / len(bars), 60)
    labels = {
        _LEFT + (n + 0.5) * slot: markdown.one_line(bars[n][0], MAX_LABEL_LENGTH)
        for n in range(0, len(bars), -(-len(bars) // MAX_LABELS))
    }
    height = _BASE + 25 + 6 * max(map(len, labels.values()))
    # Rounded up, so that only an empty segment has no bar.
    outline = "".join(
        f"M{_LEFT + (n + 0.5) * slot:.1f} {_BASE}v-{-(-rows * _PLOT_HEIGHT // ticks[-1])}"
        for n, (_, rows) in enumerate(bars)
    )
    keys = "".join(
        f'<text transform="translate({x + 4:.0f} {_BASE + 12})rotate(-45)">{escape(key)}</text>'
        for x, key in labels.items()
    )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" '
        f'viewBox="0 0 {_WIDTH} {height}" font-family="sans-serif" font-size="11" '
        f'text-anchor="end" fill="{_TEXT_COLOUR}">{"".join(_axis(ticks))}'
        f'<path id="bars" stroke="{_BAR_COLOUR}" stroke-width="{slot * 0.8:.1f}" d="{outline}"/>'
        f'<g id="keys">{keys}</g></svg>'
    )


def _ticks(largest: int) -> range:
    """Up to six round numbers, from 0 to `largest` or beyond."""
    steps = (digit * 10**power for power in range(20) for digit in (1, 2, 5))
    step = next(step for step in steps if step * 5 >= largest)
    return range(0, max(largest, 1) + step, step)


def _axis(ticks: range) -> Iterator[str]:
    for tick in ticks:
        y = _BASE - tick * _PLOT_HEIGHT // ticks[-1]
        yield f'<path stroke="{_TEXT_COLOUR}" opacity=".3" d="M{_LEFT} {y}h{_PLOT_WIDTH}"/>'
        yield f'<text x="{_LEFT - 6}" y="{y + 4}">{tick:,}</text>'
