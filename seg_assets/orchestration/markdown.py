"""Tables and charts for Dagster's UI. Whatever a cell holds is shown as text, never as markup."""

import re
from collections.abc import Iterable, Sequence

from seg_assets.core.secrets import redact

MAX_CELL_LENGTH = 80
MAX_BARS = 50
BAR_WIDTH = 30

_MARKUP = re.compile(r"[\\`*_\[\]<>|~&!$@]|:(?=/)|(?<=www)\.", re.IGNORECASE)
_CONTROL = re.compile(r"[\x00-\x1f\x7f\x85\u2028\u2029]")
_EIGHTHS = ("", *"▏▎▍▌▋▊▉")


def table(header: Sequence[str], rows: Iterable[Sequence[str | None]]) -> str:
    lines = [map(_cell, header), ["---"] * len(header), *(map(_cell, row) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def bar_chart(sizes: Sequence[tuple[str, int]]) -> str:
    """A chart of rows per segment. Past `MAX_BARS`, a bar is the largest of adjacent segments."""
    step = max(1, -(-len(sizes) // MAX_BARS))
    largest = max((size for _, size in sizes), default=0)
    rows = []
    for start in range(0, len(sizes), step):
        group = sizes[start : start + step]
        label = group[0][0] if len(group) == 1 else f"{group[0][0]} to {group[-1][0]}"
        size = max(size for _, size in group)
        rows.append((label, f"{size:,}", _bar(size, largest)))
    header = ("segment", "rows") if step == 1 else ("segments", "rows in the largest")
    return table((*header, ""), rows)


def _bar(size: int, largest: int) -> str:
    # Rounded up, so that only an empty segment has no bar.
    whole, part = divmod(-(-size * BAR_WIDTH * 8 // (largest or 1)), 8)
    return "█" * whole + _EIGHTHS[part]


def _cell(value: str | None) -> str:
    if value is None:
        return "*NULL*"
    # Before the cut, which could leave half a password that `redact` does not know.
    text = redact(value)
    if len(text) > MAX_CELL_LENGTH:
        text = text[: MAX_CELL_LENGTH - 1] + "…"
    return _MARKUP.sub(r"\\\g<0>", _CONTROL.sub(" ", text))
