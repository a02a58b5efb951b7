"""How a source's files are to be read, as plain data for workers."""

from dataclasses import dataclass
from typing import Literal

from seg_assets.core.errors import LoadError

Format = Literal["csv", "tsv", "parquet", "jsonl", "excel"]

MAX_RECORD_BYTES = 16 * 2**20
MAX_COLUMNS = 10_000


@dataclass(frozen=True)
class ReadOptions:
    format: Format | None = None
    separator: str | None = None
    quotes: bool = True
    encoding: str = "utf-8"
    header_offset: int | None = None
    footer_rows: int | None = None
    decimal: str | None = None
    date_format: str | None = None
    null_values: tuple[str, ...] = ()
    sheet: str | int | None = None


class BadFileError(LoadError):
    """The file is at fault, so it will fail again until it or the settings change."""


def bad_file(name: str, line: int | None, problem: str) -> BadFileError:
    return BadFileError(f"{name}, line {line}: {problem}" if line else f"{name}: {problem}")


def shown(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:60]}..."
