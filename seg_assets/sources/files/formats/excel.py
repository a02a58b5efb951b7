"""One sheet of a workbook as chunks of text columns. The sheet is held in memory."""

from collections.abc import Iterator
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from seg_assets.core.errors import ConfigError, did_you_mean
from seg_assets.sources.files.formats import sheet_rows
from seg_assets.sources.files.formats.chunk import Chunk, Spelling
from seg_assets.sources.files.options import ReadOptions, bad_file

_CHUNK_ROWS = 20_000


def read_excel(file: str, path: Path, options: ReadOptions) -> Iterator[Chunk]:
    cells = _cells(file, path, options.sheet)
    rows = [[_text(cell) for cell in row] for row in cells]
    if not (found := sheet_rows.find_records(file, rows, options)):
        return
    names, below = found
    fractions = (n for at in below for n, cell in enumerate(cells[at]) if _is_fraction(cell))
    pointed = set(fractions)
    if options.decimal == ",":  # as the cells that hold numbers as text
        for at, n in ((at, n) for at in below for n in pointed if _is_fraction(cells[at][n])):
            rows[at][n] = rows[at][n].replace(".", ",")
        pointed = set()
    spelling = Spelling(pointed=frozenset(names[n] for n in pointed))
    missing = {"", *options.null_values}
    for start in range(0, max(len(below), 1), _CHUNK_ROWS):
        some = below[start : start + _CHUNK_ROWS]
        columns = [
            pa.array([None if rows[at][n] in missing else rows[at][n] for at in some], pa.string())
            for n in range(len(names))
        ]
        lines = np.array(some, np.int64) + 1
        yield Chunk(pa.Table.from_arrays(columns, names), lines, spelling)


def _cells(file: str, path: Path, sheet: str | int | None) -> list[list[Any]]:
    try:
        from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetVisibleEnum
    except ModuleNotFoundError:
        raise ConfigError("Excel files need a reader: pip install 'seg-assets[excel]'") from None
    try:
        with path.open("rb") as stream:
            book = CalamineWorkbook.from_filelike(stream)
        names, opened = book.sheet_names, partial(book.get_sheet_by_name, load_merged_cells=False)
        if sheet is None:
            shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
            used = [name for name in shown if len(shown) == 1 or opened(name).height]
            if len(used) > 1:
                raise bad_file(file, None, f"it has the sheets {', '.join(used)}. Set `sheet`.")
            sheet = (used or names)[0]
        elif isinstance(sheet, int) and str(sheet) not in names and 1 <= sheet <= len(names):
            sheet = names[sheet - 1]
        if str(sheet) not in names:
            raise bad_file(
                file, None, f"it has no sheet {sheet}. {did_you_mean(str(sheet), names)}"
            )
        rows = opened(str(sheet)).to_python(False, preserve_errors=True)
        return [[c.value if isinstance(c, CellError) else c for c in row] for row in rows]
    except CalamineError as error:
        raise bad_file(
            file, None, f"it is no workbook that can be read ({error}). Save it again."
        ) from None


def _is_fraction(cell: Any) -> bool:
    return isinstance(cell, float) and "." in _text(cell)


def _text(cell: Any) -> str:
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return cell.isoformat(" ") if isinstance(cell, datetime) else str(cell)
