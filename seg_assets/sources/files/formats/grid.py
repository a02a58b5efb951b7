"""Find the header among the rows of a CSV file or a sheet, or say why it cannot be told."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from seg_assets.sources.files.options import bad_file

Row = Sequence[str]

SAMPLE_ROWS = 40

VALUE = re.compile(r"\s*[-+]?\.?\d[\d.,'/:TZ \u00a0\u202f+-]*")
_PERIOD = re.compile(r"\s*((19|20)\d\d(\d\d)?(?!\d)|\d\d?/\d|\d\d?[.-]\d\d?[.-]\d)")
TOTAL = re.compile(
    r"\s*((grand |sub-?)?tota(l|ls|le|al)( g[ée]n[ée]ral)?"
    r"|sum(me|a)?|gesamt(summe|ergebnis)?)\s*:?\s*",
    re.IGNORECASE,
)


def is_blank(row: Row) -> bool:
    return not "".join(row).strip()


def find_header(rows: Sequence[Row]) -> int | None:
    """The header's position, which is the first row unless titles clearly stand above it.

    None if that row holds values and no headings. At least one row must not be blank.
    """
    filled = [at for at, row in enumerate(rows) if not is_blank(row)]
    extents = Counter(_extent(rows[at]) for at in filled[len(filled) // 2 :])
    width = max(extents, key=lambda extent: (extents[extent], extent))
    first = filled[0]
    header = next(
        at
        for at in filled
        if (_extent(rows[at]) >= width and filled_cells(rows[at]) >= min(width, 2))
        or at == filled[-1]
    )
    below = [rows[at] for at in filled if at > header]
    margin = next(at for at, cell in enumerate(rows[header]) if cell.strip())
    gapless = margin + filled_cells(rows[header]) == _extent(rows[header])
    if header != first and gapless and is_all_text(rows[header]):
        titles = [rows[at] for at in filled if at < header]
        set_apart = is_blank(rows[header - 1]) or all(len(row) >= width for row in titles)
        lone = all(filled_cells(row) == 1 for row in titles)
        if (lone and set_apart) or ((lone or is_blank(rows[header - 1])) and has_values(below)):
            return header
    return None if all(VALUE.fullmatch(cell) for cell in rows[first] if cell.strip()) else first


def check_header(file: str, rows: Sequence[Row], lines: Sequence[int], header: int | None) -> int:
    """Refuse what would read a title, or the first record, as the header."""
    filled = [at for at, row in enumerate(rows) if not is_blank(row)]
    if header is None or _is_record(rows[header], [rows[at] for at in filled if at > header]):
        raise bad_file(
            file,
            lines[header or filled[0]],
            "it starts with values, and has no header. Set `column_names` to a list of names, or "
            "`header_offset: 0` if these are the columns' names.",
        )
    for at in [at for at in filled if at > header][:3]:
        below = [rows[other] for other in filled if other > at]
        apart = is_blank(rows[at - 1]) or filled_cells(rows[header]) < filled_cells(rows[at]) / 2
        apart = apart or (at == header + 1 and _heads_groups(rows[header], rows[at]))
        repeated = rows[at] == rows[header]
        titled = filled_cells(rows[header]) == 1 < filled_cells(rows[at]) and len(rows[header]) == 1
        wordy = not repeated and is_all_text(rows[at])
        if wordy and (
            (apart and has_values(below, under=rows[at]))
            or (titled and below and all(len(row) == len(rows[at]) for row in below[:3]))
        ):
            raise bad_file(
                file,
                lines[at],
                f"this looks like the header, but so does line {lines[header]}. Set "
                f"`header_offset` to the number of lines above the header: {lines[at] - 1} or "
                f"{lines[header] - 1}.",
            )
    return header


def _heads_groups(top: Row, below: Row) -> bool:
    """Whether a name in the top row spans several of those below, as a merged cell does."""
    pairs = zip(pairwise(cell.strip() for cell in top), below[1:], strict=False)
    return any(left and right in ("", left) and cell.strip() for (left, right), cell in pairs)


def _is_record(first: Row, below: Sequence[Row]) -> bool:
    """Whether a row has values like those under it. Years and days may be headings of numbers."""
    alike = False
    for top, *column in zip(first, *below, strict=False):
        filled = [cell for cell in column if cell.strip()]
        if top.strip() and filled and all(map(VALUE.fullmatch, filled)):
            if not VALUE.fullmatch(top):
                return False
            alike |= not _PERIOD.match(top) or all(map(_PERIOD.match, filled))
    return alike


def _extent(row: Row) -> int:
    """A row's width without the blank cells at its end."""
    extent = len(row)
    while extent and not row[extent - 1].strip():
        extent -= 1
    return extent


def filled_cells(row: Row) -> int:
    """How many of a row's cells are not blank."""
    return sum(bool(cell.strip()) for cell in row)


def is_all_text(row: Row) -> bool:
    """Whether a row has no number and no date."""
    return not any(VALUE.fullmatch(cell) for cell in row)


def has_values(rows: Sequence[Row], under: Row | None = None) -> bool:
    """Whether some column has nothing but numbers or dates."""
    for at, column in enumerate(zip(*rows, strict=False)):
        filled = [cell for cell in column if cell.strip() and not TOTAL.fullmatch(cell)]
        headed = under is None or (at < len(under) and len(under[at].strip()) > 0)
        if headed and filled and all(map(VALUE.fullmatch, filled)):
            return True
    return False
