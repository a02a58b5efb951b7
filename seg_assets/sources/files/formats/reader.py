"""Read a whole file in whichever format it has."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from itertools import chain
from pathlib import Path

from seg_assets.sources.files.copies import temporary_copy
from seg_assets.sources.files.formats.chunk import Chunk
from seg_assets.sources.files.formats.csv_file import read_csv
from seg_assets.sources.files.formats.excel import read_excel
from seg_assets.sources.files.formats.json_document import is_document, read_json_document
from seg_assets.sources.files.formats.json_lines import read_json_lines
from seg_assets.sources.files.formats.parquet import read_parquet
from seg_assets.sources.files.formats.text import DAMAGED, expanded, text_blocks
from seg_assets.sources.files.names import compression_of, format_of, is_data
from seg_assets.sources.files.options import Format, ReadOptions


def format_for(name: str, options: ReadOptions) -> Format:
    return options.format or format_of(name) or "csv"


def read_file(name: str, path: Path, options: ReadOptions) -> Iterator[Chunk]:
    if not path.stat().st_size:
        return
    kind, member = format_for(name, options), _only_member(name, path)
    inner = member and format_of(member)
    if kind == "csv" and not options.format and inner in ("jsonl", "excel", "parquet"):
        kind = inner
    match kind:
        case "csv" | "tsv":
            text = partial(text_blocks, name, path, options)
            yield from read_csv(name, text, options, tabs=kind == "tsv")
        case "jsonl":
            blocks = text_blocks(name, path, options)
            start = next(blocks, b"")
            read_json = read_json_document if is_document(start, options) else read_json_lines
            yield from read_json(name, chain([start], blocks), options)
        case "excel" | "parquet":
            read = read_excel if kind == "excel" else read_parquet
            with _unzipped(name, path) if member else nullcontext(path) as plain:
                yield from read(name, plain, options)


def _only_member(name: str, path: Path) -> str | None:
    """The name of the file in a zip archive that holds just one."""
    if compression_of(name) != ".zip":
        return None
    try:
        with zipfile.ZipFile(path) as archive:
            members = [m for m in archive.namelist() if is_data(m) and not m.endswith("/")]
    except DAMAGED:  # the error is reported when the file is read
        return None
    return members[0] if len(members) == 1 else None


@contextmanager
def _unzipped(name: str, path: Path) -> Iterator[Path]:
    """Unpack an archive's file to disk, for the formats that need to seek."""
    with path.open("rb") as raw, temporary_copy(expanded(name, raw)) as copy:
        yield copy
