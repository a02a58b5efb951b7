"""Find which rows of a sheet are its records."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from seg_assets.sources.files.formats import grid, totals
from seg_assets.sources.files.formats.chunk import Chunk, Spelling, column_names, heading_names
from seg_assets.sources.files.options import ReadOptions, bad_file


def find_records(
    file: str, rows: Sequence[list[str]], options: ReadOptions
) -> tuple[list[str], list[int]] | None:
    """The columns' names, and the positions of the records. None for an empty sheet."""
    filled = [at for at, row in enumerate(rows) if not grid.is_blank(row)]
    if not filled:
        return None
    if not (filled := [at for at in filled if at >= (options.header_offset or 0)]):
        raise bad_file(
            file, len(rows), "the sheet ends here, above the header. Lower `header_offset`."
        )
    header = filled[0]
    if options.column_names:
        headings = list(options.column_names)
        names, header = column_names(file, None, headings), header - 1
        if len(names) != (width := len(rows[filled[0]])):
            problem = f"it has {width} columns. Give `column_names` one name for each."
            raise bad_file(file, None, problem)
    else:
        if options.header_offset is None:
            sample, lines = rows[: header + grid.SAMPLE_ROWS], range(1, len(rows) + 1)
            header = grid.check_header(file, sample, lines, grid.find_header(sample))
        headings = rows[header]
        names = heading_names(file, header + 1, headings)
    below = [at for at in filled if at > header and (len(names) < 2 or rows[at] != headings)]
    for column, pattern in totals.skipped_cells(file, names, options):
        matches = re.compile(".*".join(map(re.escape, pattern.split("*"))), re.DOTALL).fullmatch
        below = [at for at in below if not matches(rows[at][column].strip())]
    footer = options.footer_rows
    if footer is None and below:
        *above, last = below
        apart = bool(above) and last > above[-1] + 1 and grid.is_blank(rows[last - 1])
        totals.check_note(file, last + 1, rows[last], [rows[at] for at in above], apart=apart)
        footer = int(totals.is_totals(file, last + 1, rows[last], _as_chunks(rows, above, names)))
    return names, below[: max(len(below) - (footer or 0), 0)]


def _as_chunks(
    rows: Sequence[list[str]], positions: list[int], names: list[str]
) -> Iterator[Chunk]:
    columns = [pa.array([rows[at][n] for at in positions], pa.string()) for n in range(len(names))]
    yield Chunk(pa.Table.from_arrays(columns, names), np.array(positions, np.int64) + 1, Spelling())
