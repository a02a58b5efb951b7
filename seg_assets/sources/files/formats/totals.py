"""Tell totals, subtotals and closing notes from the records of a CSV file or a sheet.

Only the last row raises a suspicion. The rows above it are added up after that, so an ordinary
file costs nothing, and the result does not depend on a file's size.
"""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from seg_assets.core.quoting import shown
from seg_assets.sources.files.formats import grid
from seg_assets.sources.files.formats.chunk import UNNAMED, Chunk, column_key
from seg_assets.sources.files.formats.grid import TOTAL, VALUE, Row
from seg_assets.sources.files.options import ReadOptions, bad_file

_TOTAL_WORD = r"(?i)\b((sub-?)?tota(l|ls|le|al)|(zwischen|gesamt)?(summe|ergebnis)|sum|gesamt)\b"
_NUMBER = r"^-?\d{1,40}(\.\d{1,40})?$"
_DECIMAL_MARKS = ".,"
_MOST_SHOWN = 5
_MOST_LEVELS = 5
_SCREENED_ROWS = 1_000

Sums = NDArray[np.float64]
"""For each figure of the last row, its column's sum with each of the decimal marks."""


@dataclass
class _Subtotals:
    """Rows that may be subtotals: the first of their lines and labels, and their sums."""

    sums: Sums
    lines: list[int] = field(default_factory=list)
    labels: dict[str, set[str]] = field(default_factory=dict)

    def add(self, chunk: Chunk, numbers: Sums, cells: dict[str, pa.ChunkedArray]) -> None:
        """Add a chunk's rows. `cells` has their labels by column, and NULL for other rows."""
        rows = np.zeros(len(chunk.table), np.bool_)
        for name, labels in cells.items():
            rows |= labels.is_valid().to_numpy()
            for label in labels.drop_null().unique()[: _MOST_SHOWN + 1].to_pylist():
                self.labels.setdefault(name.removeprefix(UNNAMED), set()).add(label)
        self.sums += numbers[..., rows].sum(axis=-1)
        self.lines += np.asarray(chunk.lines)[rows][: _MOST_SHOWN + 1].tolist()

    def advice(self, *, exact: bool) -> str:
        """The error's text. `exact` lists a few labels whole, so the grand total is checked."""
        lines = ", ".join(map(str, self.lines[:_MOST_SHOWN]))
        if len(self.lines) > _MOST_SHOWN:
            lines += " and more"
        noun = "lines" if len(self.lines) > 1 else "line"
        patterns = {
            name: sorted(
                labels if exact and len(labels) <= _MOST_SHOWN else {*map(_pattern, labels)}
            )
            for name, labels in self.labels.items()
        }
        return (
            f"the file has subtotals, on {noun} {lines}. Set "
            f"`skip_rows: {json.dumps(patterns, ensure_ascii=False)}` to leave them out, keeping "
            "any values that it has already, or `footer_rows: 0` to load every row."
        )


def check_note(file: str, line: int, last: Row, above: Sequence[Row], *, apart: bool) -> None:
    """Refuse a last row of one phrase, if it stands `apart` or under numbers or dates."""
    if (
        len(last) < 2
        or not last[0].strip()
        or grid.filled_cells(last) != 1
        or not grid.is_all_text(last)
    ):
        return
    full = [row for row in above if grid.filled_cells(row) > 1]
    if full and (apart or TOTAL.fullmatch(last[0]) or grid.has_values([row[:1] for row in full])):
        raise bad_file(
            file,
            line,
            f"{shown(last[0])} may be a closing note. Set `footer_rows` to the number of rows to "
            "leave out, or to 0 to load it.",
        )


def is_totals(file: str, line: int, last: Row, above: Iterable[Chunk], notes: int = 0) -> bool:
    """Whether the last row is labelled as totals and adds up. One that may be totals is refused.

    `above` has the row's columns, and is read only if the row looks like totals.
    `notes` closing lines follow the row.
    """
    if not may_be_totals(last):
        return False
    labelled = any(TOTAL.fullmatch(cell) for cell in last)
    figures = [at for at, cell in enumerate(last) if VALUE.fullmatch(cell)]
    stated = [[_number(last[at], mark) for mark in _DECIMAL_MARKS] for at in figures]
    floats = [[float(number or 0) for number in pair] for pair in stated]
    stated_sums = np.array(floats).reshape(-1, 2)
    if not labelled and not (stated_sums.any() and all(pair != [None, None] for pair in stated)):
        return False
    chunks = iter(above)
    top = list(islice(chunks, 1))
    if top and not labelled and _is_outgrown(top[0].table[:_SCREENED_ROWS], figures, stated_sums):
        return False
    count, sums, groups = _add_up(chain(top, chunks), last, figures)

    def adds_up(parts: Sums) -> NDArray[np.bool_]:
        pairs = zip(stated, parts, strict=True)
        return np.array([any(map(_is_sum, *pair)) for pair in pairs], np.bool_)

    whole = bool(count and figures and adds_up(sums).all())
    if labelled and whole and len(figures) == grid.filled_cells(last) - 1:
        return True
    for group in (group for group in groups if group.lines and not whole):
        records, nonzero = sums - group.sums, stated_sums.any(axis=1)
        # Each level of subtotals adds up to the grand total once more.
        levels = [adds_up(group.sums / level) for level in range(1, _MOST_LEVELS + 1)]
        has_label = group is groups[0]
        if (adds_up(records) & nonzero & (has_label | np.any(levels, axis=0))).any():
            raise bad_file(file, group.lines[0], group.advice(exact=True))
        if has_label and (adds_up(records - group.sums) & nonzero).any():  # the last subtotal
            raise bad_file(file, group.lines[0], group.advice(exact=False))
    if labelled or (whole and count > 1):
        raise bad_file(
            file,
            line,
            f"this may be a row of totals. Set `footer_rows: {notes + 1}` to leave it out, or "
            f"`footer_rows: {notes}` to load it.",
        )
    return False


def skipped_cells(file: str, names: Sequence[str], options: ReadOptions) -> list[tuple[int, str]]:
    """The setting `skip_rows`, as pairs of a column's position and a pattern."""
    keys = [column_key(name) for name in names]
    for name, _ in options.skip_rows:
        if column_key(name) not in keys:
            raise bad_file(file, None, f"it has no column {name}. Correct `skip_rows`.")
    return [(keys.index(column_key(name)), pattern) for name, pattern in options.skip_rows]


def may_be_totals(last: Row) -> bool:
    """Whether a row has a word like Total before figures, or only numbers after an empty cell."""
    cells = [cell for cell in last if cell.strip(" *\t")]  # SAP marks its totals with stars
    if cells and TOTAL.fullmatch(cells[0]):
        return any(sign.isdigit() for cell in cells for sign in cell)
    label = max(
        (at + 1 for at, cell in enumerate(cells[:2]) if re.search(_TOTAL_WORD, cell)), default=0
    )
    rest = cells[label:]
    return bool(rest) and all(map(VALUE.fullmatch, rest)) and (label > 0 or cells[0] != last[0])


def _is_outgrown(top: pa.Table, figures: list[int], stated_sums: Sums) -> bool:
    """Whether the first rows of a column with no negative number already far exceed its total."""
    for at, stated in zip(figures, stated_sums, strict=True):
        numbers = np.array([_numbers(top[at], mark) for mark in _DECIMAL_MARKS])
        if (numbers >= 0).all() and (numbers.sum(axis=1) > (_MOST_LEVELS + 1) * abs(stated)).all():
            return True
    return False


def _add_up(
    above: Iterable[Chunk], last: Row, figures: list[int]
) -> tuple[int, Sums, list[_Subtotals]]:
    """The count and the sums of all rows, and the groups of them that may be subtotals.

    One group has a word such as Total. Each other has no value in one of the columns.
    """
    others = [at for at in range(len(last)) if at not in figures]
    count, sums = 0, np.zeros((len(figures), len(_DECIMAL_MARKS)))
    labelled, *unlabelled = groups = [_Subtotals(sums.copy()) for _ in range(len(others) + 1)]
    for chunk in above:
        table = chunk.table
        if not figures:
            break
        numbers = np.array([[_numbers(table[at], m) for m in _DECIMAL_MARKS] for at in figures])
        count, sums = count + len(table), sums + numbers.sum(axis=-1)
        labels = {}
        for at, group in zip(others, unlabelled, strict=True):
            name, cells = table.column_names[at], pc.utf8_trim_whitespace(table[at].fill_null(""))
            labels[name] = pc.if_else(pc.match_substring_regex(cells, _TOTAL_WORD), cells, None)
            group.add(chunk, numbers, {name: pc.if_else(pc.equal(cells, ""), cells, None)})
        labelled.add(chunk, numbers, labels)
    return count, sums, groups


def _numbers(cells: pa.ChunkedArray, mark: str) -> Sums:
    """Each cell as a number with this decimal mark, or 0."""
    text = pc.replace_substring_regex(cells, r"^\s*(?:\((.*)\)|(.*\d)-)\s*$", r"-\1\2")
    text = pc.replace_substring(pc.replace_substring_regex(text, rf"[^\w{mark}/:-]", ""), mark, ".")
    numbers = pc.if_else(pc.match_substring_regex(text, _NUMBER), text, None).cast(pa.float64())
    return np.asarray(numbers.fill_null(0))


def _number(cell: str, mark: str) -> Decimal | None:
    text = re.sub(rf"[^\w{mark}/:-]", "", cell).replace(mark, ".")
    text = f"-{text[:-1]}" if text.endswith("-") else text
    return Decimal(text) if re.match(_NUMBER, text) else None


def _is_sum(total: Decimal | None, parts: float) -> bool:
    # A spreadsheet adds in floats, and may round what it shows.
    return total is not None and abs(Decimal(parts) - total) * 2 <= max(
        Decimal(1).scaleb(int(total.as_tuple().exponent)), abs(total) / 10**12
    )


def _pattern(label: str) -> str:
    """A `skip_rows` pattern for a label, such as `* Total` for `North Total`."""
    if not (match := re.search(_TOTAL_WORD, label)):
        return label
    before, after = label[: match.start()], label[match.end() :]
    return f"{before and '*' + before[-1]}{match[0]}{after and after[0] + '*'}"
