"""Chunks, in which every format gives its rows, and the naming of their columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from seg_assets.core.files import FILE_COLUMN
from seg_assets.sources.files.options import MAX_COLUMNS, bad_file

UNNAMED = "\0"
"""Starts the name of a column with no heading, which counts only if it has a value."""


@dataclass(frozen=True)
class Chunk:
    """A batch of a file's rows, before the types of its columns are known."""

    table: pa.Table
    lines: NDArray[np.int64] | range
    """Where each row starts in the file."""
    spelling: "Spelling"
    textual: frozenset[str] = frozenset()
    """Columns that the format itself marks as text, so "12" is no number."""
    header: tuple[str, ...] = ()
    """The file's own names of its columns, once column rules have been applied."""

    def slice(self, start: int, stop: int) -> "Chunk":
        return replace(self, table=self.table[start:stop], lines=self.lines[start:stop])


@dataclass(frozen=True)
class Spelling:
    """What a file's format tells about how its values are written."""

    semicolons: bool = False
    """Semicolons separate the fields, which hints at decimal commas: 1.234 may mean 1234."""
    pointed: frozenset[str] = frozenset()
    """Columns that hold the format's native numbers, whose decimal mark is a point."""
    typed: bool = False
    """The format gives every column's type, so nothing is inferred from text."""
    labels: frozenset[str] = frozenset()
    """Columns of text cells that differ, and would be equal as numbers: 1.1 and 1.10."""
    typed_columns: tuple[tuple[str, pa.DataType], ...] = ()
    """The key and type of each column that is typed though the rest is not, as a folder's is."""

    def is_typed(self, name: str) -> bool:
        return self.typed or any(key == column_key(name) for key, _ in self.typed_columns)


def column_key(name: str) -> str:
    """A column's name without case and extra spaces, by which files' columns are matched."""
    return " ".join(name.removeprefix(UNNAMED).split()).casefold()


def heading_names(file: str, line: int | None, cells: Sequence[str]) -> list[str]:
    """The names of a header's columns. A second `Currency` is named `Currency_2`."""
    taken = set(map(column_key, cells))
    numbers: dict[str, int] = {}
    names = []
    for cell in cells:
        name, key = cell, column_key(cell)
        while key and key in numbers and column_key(name) in taken:
            numbers[key] += 1
            name = f"{cell.strip()}_{numbers[key]}"
        numbers.setdefault(key, 1)
        taken.add(column_key(name))
        names.append(name)
    return column_names(file, line, names)


def column_names(file: str, line: int | None, cells: Sequence[str]) -> list[str]:
    """Clean up the names of a file's columns, and refuse two that match."""
    if len(cells) > MAX_COLUMNS:
        raise bad_file(file, line, f"it has over {MAX_COLUMNS:,} columns. Check `separator`.")
    names = [
        " ".join(cell.replace("\ufeff", "").split()) or f"{UNNAMED}column_{at}"
        for at, cell in enumerate(cells, 1)
    ]
    seen = {FILE_COLUMN}
    for name in names:
        if (key := column_key(name)) in seen:
            other = "the column that we add" if key == FILE_COLUMN else "another column"
            raise bad_file(file, line, f"column {name} is named as {other} is. Rename it.")
        seen.add(key)
    return names
