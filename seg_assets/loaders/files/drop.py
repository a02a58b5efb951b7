"""Take files' rows out of a table. They stay out until the file changes, or a run is `--full`."""

from collections.abc import Sequence
from dataclasses import replace
from zoneinfo import ZoneInfo

from seg_assets.core.errors import ConfigError, did_you_mean
from seg_assets.core.files import FILE_COLUMN
from seg_assets.lake.records import Manifest, SegmentRecord
from seg_assets.lake.rewriting import Rewriter, rewriting
from seg_assets.lake.state import State
from seg_assets.sql.dialect import DUCKDB


def without_files(state: State, zone: ZoneInfo, names: Sequence[str]) -> list[SegmentRecord]:
    """The published segments, rewritten without the rows of these source files."""
    manifest = state.manifest
    assert manifest
    known = [file.name for record in manifest.records for file in record.files]
    dropped = {_known_file(name, known) for name in names}
    with rewriting(state.table, zone) as rewriter:
        return [_without_files(record, dropped, manifest, rewriter) for record in manifest.records]


def _known_file(given: str, known: Sequence[str]) -> str:
    """The table's name for a file, which the user may give with its folder in front."""
    if matches := [name for name in known if f"/{given}".endswith(f"/{name}")]:
        return max(matches, key=len)
    raise ConfigError(f"the table has no rows of {given}. {did_you_mean(given, known[:1000])}")


def _without_files(
    record: SegmentRecord, dropped: set[str], manifest: Manifest, rewriter: Rewriter
) -> SegmentRecord:
    data_file, files = record.data_file, record.files
    if names := sorted(dropped.intersection(file.name for file in files)):
        where = f"{FILE_COLUMN} NOT IN ({', '.join(map(DUCKDB.text, names))})"
        data_file = rewriter.regroup(
            [data_file.path], (manifest.columns, manifest.columns), where=where
        )[0]
        files = tuple(replace(f, rows=0, dropped=True) if f.name in names else f for f in files)
    if record.as_read:  # rows that the dropped ones had replaced come back with the next run
        files = tuple(file if file.dropped else replace(file, stamp="") for file in files)
    return replace(record, data_file=data_file, files=files)
