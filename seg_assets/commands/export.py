"""Write a published table as CSV or Parquet files, which appear only when they are complete."""

import re
import tempfile
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import duckdb

from seg_assets.commands.formulas import FormulaEscaper
from seg_assets.commands.query import attach_published, call_interruptibly, translate_errors
from seg_assets.config.project import Project
from seg_assets.core.errors import ConfigError
from seg_assets.lake import duck
from seg_assets.pipeline.lake_tables import lake_table
from seg_assets.sql.dialect import DUCKDB

PART_SIZE = "256MB"

_FORMATS = ("csv", "parquet")
_OTHER_SUFFIXES = (".gz", ".zst", ".zip", ".json", ".jsonl", ".tsv", ".txt", ".xls", ".xlsx")


@dataclass(frozen=True)
class ExportResult:
    """The files that an export wrote, and how many rows they hold."""

    rows: int
    files: tuple[Path, ...]
    replaced: bool
    escaped: int
    """How many values got an apostrophe, since a spreadsheet would have run them as formulas."""


def export(
    project: Project, name: str, path: str | Path, format: str | None = None, *, exact: bool = False
) -> ExportResult:
    """Write one file if `path` ends in .csv or .parquet, and else a folder of files.

    The result appears by a rename. It replaces the file of that name, or a folder that holds
    nothing but an earlier export of this table. Unless `exact`, formulas in CSV are escaped.
    """
    if "://" in str(path):
        raise ConfigError(f"cannot export to {path}: it is not on this machine. Name a local path.")
    given = Path(path).expanduser()
    output = given.resolve()
    format, one_file = _format_of(given, format)
    options = "format csv, header, compression none" if format == "csv" else "format parquet"
    if not one_file:
        options += f", file_size_bytes '{PART_SIZE}', filename_pattern '{name}.part-{{i}}'"

    with translate_errors(), closing(duck.connect(project.timezone)) as connection:
        attach_published(connection, project, name)
        _check_outside_tables(project, output)
        replaced = _check_replaceable(output, name, one_file)
        # To keep the order, DuckDB would hold in memory whatever a quicker thread has read.
        if name in project.transforms and _is_sorted(project, name):
            connection.execute("set threads = 1")
        else:
            connection.execute("set preserve_insertion_order = false")
        select, escaped = "*", 0
        if format == "csv" and not exact:
            select, escaped = call_interruptibly(connection, lambda: _escaping(connection, name))
        query = f"select {select} from {DUCKDB.quote(name)}"
        output.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".seg-assets-", dir=output.parent) as scratch:
            new = Path(scratch, "new")
            copy = f"copy ({query}) to {DUCKDB.text(str(new))} ({options})"
            [(rows,)] = call_interruptibly(connection, lambda: connection.execute(copy).fetchall())
            # Other files may have appeared there while the table was written.
            _check_replaceable(output, name, one_file)
            _move(new, output)
    files = (output,) if one_file else tuple(sorted(output.iterdir()))
    return ExportResult(rows, files, replaced, escaped)


def _escaping(connection: duckdb.DuckDBPyConnection, name: str) -> tuple[str, int]:
    """The select list that escapes the table's formulas, and how many texts it changes.

    They are counted in a pass of their own over the text columns, so that the export is parallel.
    """
    escaper, table = FormulaEscaper(connection), connection.sql(f"from {DUCKDB.quote(name)}")
    headers, columns, counts = escaper.header(table.columns), [], ["0"]
    for position, (header, column_type) in enumerate(zip(headers, table.types, strict=True), 1):
        sql = f"#{position}"
        if column_type.id in ("varchar", "blob"):
            text = f"{sql}::varchar"
            sql = escaper.column(text, column_type.id, counted=False)
            counts.append(f"count(*) filter ({sql} <> {text})")
        columns.append(f"{sql} as {DUCKDB.quote(header)}")
    query = f"select {' + '.join(counts)} from {DUCKDB.quote(name)} group by ()"
    [(values,)] = connection.execute(query).fetchall()
    total = escaper.count() + values
    return ", ".join(columns) if total else "*", total


def _is_sorted(project: Project, name: str) -> bool:
    published = lake_table(project, name).published()
    return published is not None and "order" in published.manifest.memo


def _format_of(path: Path, format: str | None) -> tuple[str, bool]:
    """The format to export in, and whether `path` names one file and not a folder."""
    suffix = path.suffix.lower()
    if format not in (None, *_FORMATS):
        raise ConfigError(f"cannot export as {format}. Choose from: csv, parquet.")
    if suffix in _OTHER_SUFFIXES:
        raise ConfigError(
            f"cannot write a {suffix} file. Name a .csv or .parquet file, or a folder."
        )
    if suffix[1:] not in _FORMATS:
        return format or "csv", False
    if format not in (None, suffix[1:]):
        raise ConfigError(f"{path} is no name for a {format} file. Change the name or the format.")
    return suffix[1:], True


def _check_outside_tables(project: Project, output: Path) -> None:
    table_folders = {Path(project.lake_uri, name).resolve() for name in project.names}
    for folder in (output, *output.parents):
        if folder in table_folders or (folder / "_delta_log").is_dir():
            raise ConfigError(
                f"cannot export to {output}: {folder} is a table's own folder. "
                "Name a path outside the lake."
            )


def _check_replaceable(output: Path, name: str, one_file: bool) -> bool:
    """Refuse a path that an export may not replace. Returns whether it holds anything."""
    if not output.exists():
        if not (nearest := next(p for p in output.parents if p.exists())).is_dir():
            raise ConfigError(f"cannot export to {output}: {nearest} is a file. Name another path.")
        return False
    if not (output.is_file() if one_file else output.is_dir()):
        wanted = "file" if one_file else "folder"
        raise ConfigError(f"{output} exists and is not a {wanted}. Name another path.")
    if one_file:
        return True
    part_name = re.compile(rf"{name}\.part-\d+\.(csv|parquet)")
    entries = list(output.iterdir())
    if output == Path.cwd() or not all(
        part_name.fullmatch(e.name) and e.is_file() for e in entries
    ):
        raise ConfigError(
            f"an export needs a folder of its own, and {output} is in use. "
            f"Name a new one, such as {output / name}-export, or a file, such as {name}.csv."
        )
    return bool(entries)


def _move(new: Path, output: Path) -> None:
    """Rename the finished export into place. If that fails, an earlier folder is put back."""
    if not output.is_dir():
        new.replace(output)
        return
    old = new.with_name("old")
    try:
        output.rename(old)
        new.rename(output)
    finally:
        if not output.exists():
            old.rename(output)
