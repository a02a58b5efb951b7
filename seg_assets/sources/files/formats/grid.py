"""Find the header and the totals among a sheet's rows, or say why they cannot be told."""

import re
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal

from seg_assets.sources.files.options import bad_file, shown

Row = Sequence[str]

SAMPLE_ROWS = 40

_VALUE = re.compile(r"\s*[-+]?\.?\d[\d.,'/:TZ \u00a0\u202f+-]*")
_PERIOD = re.compile(r"\s*((19|20)\d\d(\d\d)?(?!\d)|\d\d?/\d|\d\d?[.-]\d\d?[.-]\d)")
_TOTAL = re.compile(
    r"\s*((grand |sub-?)?tota(l|ls|le|al)( g[ée]n[ée]ral)?"
    r"|sum(me|a)?|gesamt(summe|ergebnis)?)\s*:?\s*",
    re.IGNORECASE,
)


def is_blank(row: Row) -> bool:
    return not "".join(row).strip()


def find_header(rows: Sequence[Row]) -> int | None:
    """The first row, unless titles clearly stand above it. Rows are not all blank.

    None if that row holds values, and no headings.
    """
    filled = [at for at, row in enumerate(rows) if not is_blank(row)]
    extents = Counter(_extent(rows[at]) for at in filled[len(filled) // 2 :])
    width = max(extents, key=lambda extent: (extents[extent], extent))
    first = filled[0]
    header = next(
        at
        for at in filled
        if (_extent(rows[at]) >= width and _cells(rows[at]) >= min(width, 2)) or at == filled[-1]
    )
    below = [rows[at] for at in filled if at > header]
    margin = next(at for at, cell in enumerate(rows[header]) if cell.strip())
    gapless = margin + _cells(rows[header]) == _extent(rows[header])
    if header != first and gapless and _is_wordy(rows[header]):
        titles = [rows[at] for at in filled if at < header]
        set_apart = is_blank(rows[header - 1]) or all(len(row) >= width for row in titles)
        lone = all(_cells(row) == 1 for row in titles)
        if (lone and set_apart) or ((lone or is_blank(rows[header - 1])) and _has_values(below)):
            return header
    return None if all(_VALUE.fullmatch(cell) for cell in rows[first] if cell.strip()) else first


def check_header(file: str, rows: Sequence[Row], lines: Sequence[int], header: int | None) -> int:
    """Refuse what would read a title, or the first record, as the header."""
    filled = [at for at, row in enumerate(rows) if not is_blank(row)]
    if header is None or _is_record(rows[header], [rows[at] for at in filled if at > header]):
        raise bad_file(
            file,
            lines[header or filled[0]],
            "it starts with values, and has no header. Add one, or set `header_offset: 0` if "
            "these are the columns' names.",
        )
    for at in [at for at in filled if at > header][:3]:
        below = [rows[other] for other in filled if other > at]
        apart = is_blank(rows[at - 1]) or _cells(rows[header]) < _cells(rows[at]) / 2
        repeated = rows[at] == rows[header]
        titled = _cells(rows[header]) == 1 < _cells(rows[at]) and len(rows[header]) == 1
        wordy = not repeated and _is_wordy(rows[at])
        if wordy and (
            (apart and _has_values(below, under=rows[at]))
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


def check_note(file: str, line: int, last: Row, above: Sequence[Row], *, apart: bool) -> None:
    """Refuse a last row of one phrase, if it stands `apart` or under numbers or dates."""
    if len(last) < 2 or _cells(last) != 1 or _extent(last) != 1 or not _is_wordy(last):
        return
    full = [row for row in above if _cells(row) > 1]
    if full and (apart or _TOTAL.fullmatch(last[0]) or _has_values([row[:1] for row in full])):
        raise bad_file(
            file,
            line,
            f"{shown(last[0])} may be a closing note. Set `footer_rows` to the number of rows to "
            "leave out, or to 0 to load it.",
        )


def may_be_totals(last: Row) -> bool:
    """A word such as Total before figures, or numbers alone after an empty first cell."""
    cells = [cell for cell in last if cell.strip()]
    if cells and _TOTAL.fullmatch(cells[0]):
        return any(sign.isdigit() for cell in cells for sign in cell)
    labelled = bool(cells and _TOTAL.match(cells[0]))
    rest = cells[1:] if labelled else cells
    return bool(rest) and all(map(_VALUE.fullmatch, rest)) and (labelled or not last[0].strip())


def is_totals(file: str, line: int, last: Row, above: Sequence[Row] | None) -> bool:
    """Only a row that says so and adds up. `above` is None if the file is too long to add up."""
    if not may_be_totals(last):
        return False
    labelled = any(_TOTAL.fullmatch(cell) for cell in last)
    numbers = [at for at, cell in enumerate(last) if _VALUE.fullmatch(cell)]
    adds_up = bool(above and numbers) and all(_adds_up(at, last, above or ()) for at in numbers)
    if labelled and adds_up and len(numbers) == _cells(last) - 1:
        return True
    if labelled or (
        adds_up and len(above or ()) > 1 and any(_number(last[at], ".") for at in numbers)
    ):
        raise bad_file(
            file,
            line,
            "this may be a row of totals. Set `footer_rows: 1` to leave it out, or "
            "`footer_rows: 0` to load it.",
        )
    return False


def _is_record(first: Row, below: Sequence[Row]) -> bool:
    """Whether it has values like those under it. Years and days may well head numbers."""
    alike = False
    for top, *column in zip(first, *below, strict=False):
        cells = [cell for cell in column if cell.strip()]
        if top.strip() and cells and all(map(_VALUE.fullmatch, cells)):
            if not _VALUE.fullmatch(top):
                return False
            alike |= not _PERIOD.match(top) or all(map(_PERIOD.match, cells))
    return alike


def _adds_up(column: int, last: Row, above: Sequence[Row]) -> bool:
    for mark in ".,":
        total = _number(last[column], mark)
        parts = sum(_number(row[column], mark) or 0 for row in above if column < len(row))
        # A spreadsheet adds in floats, and may round what it shows.
        if total is not None and abs(parts - total) * 2 <= max(
            Decimal(1).scaleb(int(total.as_tuple().exponent)), abs(total) / 10**12
        ):
            return True
    return False


def _number(cell: str, mark: str) -> Decimal | None:
    text = re.sub(rf"[^\w{mark}/:-]", "", cell).replace(mark, ".")
    return Decimal(text) if re.fullmatch(r"-?\d{1,40}(\.\d{1,40})?", text) else None


def _extent(row: Row) -> int:
    extent = len(row)
    while extent and not row[extent - 1].strip():
        extent -= 1
    return extent


def _cells(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _is_wordy(row: Row) -> bool:
    return not any(_VALUE.fullmatch(cell) for cell in row)


def _has_values(rows: Sequence[Row], under: Row | None = None) -> bool:
    """Whether some column has nothing but numbers or dates."""
    for at, column in enumerate(zip(*rows, strict=False)):
        cells = [cell for cell in column if cell.strip() and not _TOTAL.fullmatch(cell)]
        headed = under is None or (at < len(under) and len(under[at].strip()) > 0)
        if headed and cells and all(map(_VALUE.fullmatch, cells)):
            return True
    return False
