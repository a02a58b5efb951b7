"""Read a whole file in whichever format it has."""

from collections.abc import Iterator
from pathlib import Path

from seg_assets.sources.files.formats.chunk import Chunk
from seg_assets.sources.files.formats.csv_file import read_csv
from seg_assets.sources.files.formats.excel import read_excel
from seg_assets.sources.files.formats.json_lines import read_json_lines
from seg_assets.sources.files.formats.parquet import read_parquet
from seg_assets.sources.files.formats.text import text_blocks
from seg_assets.sources.files.names import format_of
from seg_assets.sources.files.options import Format, ReadOptions


def format_for(name: str, options: ReadOptions) -> Format:
    return options.format or format_of(name) or "csv"


def read_file(name: str, path: Path, options: ReadOptions) -> Iterator[Chunk]:
    if not path.stat().st_size:
        return iter(())
    match kind := format_for(name, options):
        case "csv" | "tsv":
            return read_csv(
                name, lambda: text_blocks(name, path, options), options, tabs=kind == "tsv"
            )
        case "jsonl":
            return read_json_lines(name, text_blocks(name, path, options), options)
        case "excel":
            return read_excel(name, path, options)
        case "parquet":
            return read_parquet(name, path, options)
