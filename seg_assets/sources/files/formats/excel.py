"""One sheet of a workbook as chunks of text columns. The sheet is held in memory."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from seg_assets.core.errors import ConfigError, did_you_mean
from seg_assets.sources.files.formats import grid
from seg_assets.sources.files.formats.chunk import Chunk, Spelling, column_names
from seg_assets.sources.files.options import ReadOptions, bad_file

_CHUNK_ROWS = 20_000


def read_excel(file: str, path: Path, options: ReadOptions) -> Iterator[Chunk]:
    cells = _cells(file, path, options.sheet)
    rows = [[_text(cell) for cell in row] for row in cells]
    filled = [at for at, row in enumerate(rows) if not grid.is_blank(row)]
    if not (filled := [at for at in filled if at >= (options.header_offset or 0)]):
        return
    header = filled[0]
    if options.header_offset is None:
        sample = rows[: header + grid.SAMPLE_ROWS]
        header = grid.check_header(file, sample, range(1, len(rows) + 1), grid.find_header(sample))
    names = column_names(file, header + 1, rows[header])
    below = [at for at in filled if at > header and (len(names) < 2 or rows[at] != rows[header])]
    footer = options.footer_rows
    if footer is None and below:
        above = [rows[at] for at in below[:-1]]
        footer = int(grid.is_totals(file, below[-1] + 1, rows[below[-1]], above))
    below = below[: len(below) - (footer or 0)]
    missing = {"", *options.null_values}
    for start in range(0, max(len(below), 1), _CHUNK_ROWS):
        some = below[start : start + _CHUNK_ROWS]
        columns = [
            pa.array([None if rows[at][n] in missing else rows[at][n] for at in some], pa.string())
            for n in range(len(names))
        ]
        lines = np.array(some, np.int64) + 1
        yield Chunk(pa.Table.from_arrays(columns, names), lines, Spelling(decimal="."))


def _cells(file: str, path: Path, sheet: str | int | None) -> list[list[Any]]:
    try:
        from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum
    except ModuleNotFoundError:
        raise ConfigError("Excel files need a reader: pip install 'seg-assets[excel]'") from None
    try:
        with path.open("rb") as stream:
            book = CalamineWorkbook.from_filelike(stream)
        names = book.sheet_names
        if sheet is None:
            shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
            used = [name for name in shown if book.get_sheet_by_name(name).height]
            if len(used) > 1:
                raise bad_file(file, None, f"it has the sheets {', '.join(used)}. Set `sheet`.")
            sheet = (used or names)[0]
        elif isinstance(sheet, int) and str(sheet) not in names and 1 <= sheet <= len(names):
            sheet = names[sheet - 1]
        if str(sheet) not in names:
            raise bad_file(
                file, None, f"it has no sheet {sheet}. {did_you_mean(str(sheet), names)}"
            )
        return list(book.get_sheet_by_name(str(sheet)).to_python(skip_empty_area=False))
    except CalamineError as error:
        raise bad_file(
            file, None, f"it is no workbook that can be read ({error}). Save it again."
        ) from None


def _text(cell: Any) -> str:
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return cell.isoformat(" ") if isinstance(cell, datetime) else str(cell)
