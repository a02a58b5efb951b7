"""Take rows out of a table. A later run whose perimeter has them brings them back."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date
from typing import Any

from seg_assets.commands.plan import inspect
from seg_assets.commands.selection import check_days, delivered_files
from seg_assets.config.project import Project
from seg_assets.core.errors import ConfigError, LoadError, SegAssetsError, did_you_mean
from seg_assets.core.files import FILE_COLUMN
from seg_assets.core.segment_info import ACCOUNT_COLUMN
from seg_assets.core.slices import KeyRange
from seg_assets.lake.records import DataFile, Manifest, SegmentRecord
from seg_assets.lake.retention import lease
from seg_assets.lake.rewriting import Rewriter, rewriting
from seg_assets.lake.state import State
from seg_assets.loaders.database.cut import cut_table, days_of, in_lake
from seg_assets.pipeline.context import date_column
from seg_assets.pipeline.lake_tables import lake_table
from seg_assets.pipeline.options import RunOptions
from seg_assets.pipeline.publish import publish
from seg_assets.pipeline.run_failures import recording_delivery
from seg_assets.pipeline.snapshots import Snapshots
from seg_assets.sql.dialect import DUCKDB
from seg_assets.sql.predicates import Predicates


def drop_dates(
    project: Project,
    name: str,
    first_day: date | None,
    last_day: date | None,
    *,
    allow_shrink: bool = False,
) -> int:
    """The number of rows dropped. The source is asked only how it stores the date."""

    def left(manifest: Manifest, state: State, snapshots: Snapshots) -> Sequence[SegmentRecord]:
        if project.kind(name).name == "feeds" and manifest.accumulation == "windows":
            from seg_assets.loaders.feeds.drop import without_days  # late: few need it

            return without_days(manifest, first_day, last_day, project.timezone)
        if (
            project.kind(name).name != "database"
            or (column := date_column(project.tables[name])) is None
        ):
            raise ConfigError(
                "the table has no date to drop by. Filter with the source's `where`, or drop "
                "a --file."
            )
        table = cut_table(name, state, snapshots, RunOptions())
        key, days = days_of(table.view, column, first_day, last_day, table.context)
        assert isinstance(days, KeyRange)
        # Whole windows go without being opened, if they were cut on this key.
        by_window = key == table.cut.key and manifest.key == key.identity
        records = [_emptied(r) if by_window and _inside(r, days) else r for r in state.records]
        if not by_window or any(_straddles(record, days) for record in records):
            doomed = Predicates(DUCKDB, in_lake(table.view, key)).union([days])
            with rewriting(state.table, project.timezone) as rewriter:
                thinned = rewriter.without(records, manifest.columns, doomed)
            # No later row has replaced these, so `verify` has to miss them.
            return [
                new if new is old else replace(new, as_read=None)
                for old, new in zip(records, thinned, strict=True)
            ]
        return records

    check_days(first_day, last_day)
    return _drop(project, name, left, allow_shrink=allow_shrink)


def drop_accounts(
    project: Project, name: str, accounts: Sequence[str], *, allow_shrink: bool = False
) -> int:
    """The number of rows dropped. An account that is still listed comes back with the next run."""

    def left(manifest: Manifest, state: State, _: Snapshots) -> Sequence[SegmentRecord]:
        from seg_assets.loaders.feeds.drop import without_members  # late: few need it

        if ACCOUNT_COLUMN not in dict(manifest.columns):
            raise ConfigError("--account is for a table with accounts. Use --from and --to.")
        return without_members(state, ACCOUNT_COLUMN, accounts)

    return _drop(project, name, left, allow_shrink=allow_shrink)


def drop_files(
    project: Project, name: str, files: Sequence[str], *, allow_shrink: bool = False
) -> int:
    """The number of rows dropped. They stay out until the file changes, or a run is `--full`."""

    def left(manifest: Manifest, state: State, _: Snapshots) -> Sequence[SegmentRecord]:
        if project.kind(name).name == "feeds" and FILE_COLUMN in dict(manifest.columns):
            from seg_assets.loaders.feeds.drop import without_members  # late: few need it

            return without_members(state, FILE_COLUMN, files)
        if not manifest.accumulates_files:
            raise ConfigError("--file is for a table in `files` mode. Use --from and --to.")
        known = [file.name for record in manifest.records for file in record.files]
        doomed = {_known_file(file, known) for file in files}
        with rewriting(state.table, project.timezone) as rewriter:
            return [_without_files(r, doomed, manifest, rewriter) for r in manifest.records]

    return _drop(project, name, left, allow_shrink=allow_shrink)


def _drop(
    project: Project,
    name: str,
    left: Callable[[Manifest, State, Snapshots], Sequence[SegmentRecord]],
    *,
    allow_shrink: bool,
) -> int:
    def drop(name: str, state: State, snapshots: Snapshots) -> int:
        if (before := state.manifest) is None:
            raise LoadError("it is not published yet, so there is nothing to drop.")
        if state.foreign_changes or not all(map(state.holds, state.records)):
            raise LoadError(
                "another tool has changed it, or removed its files. Have a run put them back "
                f"first: seg-assets run {name}"
            )
        after = replace(before, records=tuple(left(before, state, snapshots)))
        publish(project, state, after, options, dropping=True)
        if project.tables[name].destination:
            from seg_assets.delivery.deliver import deliver  # late: most tables have none

            snapshots.release(str(project.tables[name].source.connection))
            try:
                with recording_delivery(project, name):
                    deliver(project, name, options, snapshots.control)
            except SegAssetsError as error:
                raise LoadError(
                    "the rows have left the lake, and the next run takes them out of the "
                    f"destination, which failed: {error}"
                ) from None
        return before.rows - after.rows

    options = RunOptions(allow_shrink=allow_shrink)
    project.select([name])
    if name in project.transforms:
        raise ConfigError(f"{name} is a transform. Drop the rows from its input, and run it.")
    delivered_files(project, name)
    with lease(lake_table(project, name)):
        return inspect(project, [name], RunOptions(), drop)[0]


def _known_file(given: str, known: Sequence[str]) -> str:
    """As `_file` has it, or with its folder before it."""
    if found := [name for name in known if f"/{given}".endswith(f"/{name}")]:
        return max(found, key=len)
    raise ConfigError(f"the table has no rows of {given}. {did_you_mean(given, known[:1000])}")


def _without_files(
    record: SegmentRecord, doomed: set[str], manifest: Manifest, rewriter: Rewriter
) -> SegmentRecord:
    data_file, files = record.data_file, record.files
    if own := sorted(doomed.intersection(file.name for file in files)):
        where = f"{FILE_COLUMN} NOT IN ({', '.join(map(DUCKDB.text, own))})"
        data_file = rewriter.regroup(
            [data_file.path], (manifest.columns, manifest.columns), where=where
        )[0]
        files = tuple(replace(f, rows=0, dropped=True) if f.name in own else f for f in files)
    if record.as_read:  # rows that the dropped ones had replaced come back with the next run
        files = tuple(file if file.dropped else replace(file, stamp="") for file in files)
    return replace(record, data_file=data_file, files=files)


def _emptied(record: SegmentRecord) -> SegmentRecord:
    return SegmentRecord(record.segment, DataFile(record.data_file.columns), record.checked_at)


def _inside(record: SegmentRecord, days: KeyRange) -> bool:
    window = record.segment.slice
    if not (record.segment.closes_at and isinstance(window, KeyRange)):
        return False
    return _in_order(days.start, window.start) and _in_order(window.stop, days.stop)


def _straddles(record: SegmentRecord, days: KeyRange) -> bool:
    """Whether only its rows can tell which of them go."""
    window = record.segment.slice
    if not (record.segment.closes_at and isinstance(window, KeyRange)):
        return bool(record.data_file.rows)
    before = days.start is not None and _in_order(window.stop, days.start)
    after = days.stop is not None and _in_order(days.stop, window.start)
    return bool(record.data_file.rows) and not (before or after)


def _in_order(first: Any, second: Any) -> bool:
    return first is None or second is None or bool(first <= second)
