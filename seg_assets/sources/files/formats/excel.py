"""Read one sheet of a workbook as chunks of text columns. The sheet is held in memory."""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from seg_assets.sources.files.formats import sheet_rows
from seg_assets.sources.files.formats.chunk import Chunk, Spelling
from seg_assets.sources.files.formats.workbook import duration_text, sheet_cells
from seg_assets.sources.files.options import ReadOptions

_CHUNK_ROWS = 20_000
_NUMBERING = re.compile(r"\d+\.\d+")


def read_excel(file: str, path: Path, options: ReadOptions) -> Iterator[Chunk]:
    cells = sheet_cells(file, path, options.sheet)
    rows = [[_text(cell) for cell in row] for row in cells]
    if not (layout := sheet_rows.find_records(file, rows, options)):
        return
    names, record_rows = layout
    fractions = (n for at in record_rows for n, cell in enumerate(cells[at]) if _is_fraction(cell))
    pointed = set(fractions)
    labels = frozenset(
        name
        for n, name in enumerate(names)
        if n not in pointed and _are_labels(rows[at][n] for at in record_rows)
    )
    if options.decimal == ",":  # as the cells that hold numbers as text
        for at, n in ((at, n) for at in record_rows for n in pointed if _is_fraction(cells[at][n])):
            rows[at][n] = rows[at][n].replace(".", ",")
        pointed = set()
    spelling = Spelling(pointed=frozenset(names[n] for n in pointed), labels=labels)
    missing = {"", *options.null_values}
    for start in range(0, max(len(record_rows), 1), _CHUNK_ROWS):
        positions = record_rows[start : start + _CHUNK_ROWS]
        columns = [
            pa.array(
                [None if rows[at][n] in missing else rows[at][n] for at in positions], pa.string()
            )
            for n in range(len(names))
        ]
        lines = np.array(positions, np.int64) + 1
        yield Chunk(pa.Table.from_arrays(columns, names), lines, spelling)


def _are_labels(texts: Iterable[str]) -> bool:
    """Whether texts differ by trailing zeros alone, as 1.1 and 1.10, which numbers never do."""
    numberings = set(filter(_NUMBERING.fullmatch, set(texts)))
    return len({text.rstrip("0") for text in numberings}) < len(numberings)


def _is_fraction(cell: Any) -> bool:
    return isinstance(cell, float) and "." in _text(cell)


def _text(cell: Any) -> str:
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, timedelta):
        return duration_text(cell)
    return cell.isoformat(" ") if isinstance(cell, datetime) else str(cell)
