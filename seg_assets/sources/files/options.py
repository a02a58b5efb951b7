"""The options for reading a source's files, and the error for a file that cannot be read."""

from dataclasses import dataclass, field, fields
from typing import Literal

from seg_assets.core.errors import LoadError
from seg_assets.schema.column_rules import ColumnRules

Format = Literal["csv", "tsv", "parquet", "jsonl", "excel"]

MAX_RECORD_BYTES = 16 * 2**20
MAX_COLUMNS = 10_000


_ALWAYS_IN_IDENTITY = (
    *("format", "separator", "quotes", "encoding", "header_offset", "footer_rows"),
    *("decimal", "date_format", "null_values", "sheet"),
)


@dataclass(frozen=True)
class ReadOptions:
    """The settings of a source that decide which rows and values a file gives."""

    format: Format | None = None
    separator: str | None = None
    quotes: bool = True
    encoding: str | tuple[tuple[str, str], ...] = "utf-8"
    """For all files, or as pairs of a pattern of names and an encoding."""
    header_offset: int | None = None
    footer_rows: int | None = None
    decimal: str | None = None
    date_format: str | None = None
    null_values: tuple[str, ...] = ()
    sheet: str | int | None = None
    records: str | None = None
    rename_keys: tuple[tuple[str, str], ...] = ()
    """Pairs of a key of JSON objects and its column's name."""
    column_names: tuple[str, ...] = ()
    backslash_escapes: bool | None = None
    skip_rows: tuple[tuple[str, str], ...] = ()
    """Pairs of a column and a pattern of its values."""
    rules: ColumnRules = field(default_factory=ColumnRules, compare=False)
    """The table's, which come after all the other options."""

    @property
    def identity(self) -> str:
        """The text whose hash the lake stores with each file, which is read again if it changes.

        It is part of the stored format, so a newer setting counts only once it is set.
        """
        optional = [
            option.name
            for option in fields(self)
            if option.name not in (*_ALWAYS_IN_IDENTITY, "rules")
            and getattr(self, option.name) != option.default
        ]
        names = (*_ALWAYS_IN_IDENTITY, *sorted(optional))
        settings = ", ".join(f"{name}={getattr(self, name)!r}" for name in names)
        return f"ReadOptions({settings}){self.rules.identity}"


class BadFileError(LoadError):
    """A file cannot be loaded, and will fail again until it or the settings change."""


def bad_file(name: str, line: int | None, problem: str) -> BadFileError:
    """An error that starts with the file's name and line, which `problem` must not repeat."""
    return BadFileError(f"{name}, line {line}: {problem}" if line else f"{name}: {problem}")
