"""What the lake and the settings say of a table. Touches no source."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

from seg_assets.commands.inspection import Outcomes, all_or_error, failure_of
from seg_assets.commands.selection import select
from seg_assets.config.project import Project
from seg_assets.core.errors import SegAssetsError
from seg_assets.core.partitions import DynamicKeys, Partitions
from seg_assets.lake.state import State
from seg_assets.modes.dates import WorkflowDates
from seg_assets.pipeline.lake_tables import read_state
from seg_assets.pipeline.mode_context import context_of, layout_of
from seg_assets.pipeline.options import RunOptions
from seg_assets.pipeline.reports import SegmentStatus, TableStatus
from seg_assets.pipeline.run_failures import failed_runs
from seg_assets.pipeline.table_checks import recorded_results


def status(project: Project, names: Sequence[str] = ()) -> list[TableStatus]:
    return all_or_error(try_status(project, names))


def try_status(project: Project, names: Sequence[str]) -> Outcomes[TableStatus]:
    tables, failures = [], []
    for name in select(project, names, RunOptions()):
        try:
            tables.append(status_of(project, name, read_state(project, name)))
        except SegAssetsError as error:
            failures.append(failure_of(project, name, error))
    return tables, failures


def partitions(project: Project, name: str) -> Partitions:
    """The table's segment keys as far as its settings tell them, for Dagster's partitions."""
    if name in project.transforms:
        return DynamicKeys()
    mode, state = project.tables[name].segmentation, None
    if not (project.kind(name).keys_follow_from_settings and mode.cuts_by_key):
        return DynamicKeys()
    if isinstance(mode, WorkflowDates) and mode.start is None:
        # The first window is the first that was ever loaded. A run reports a lake that is amiss.
        with suppress(SegAssetsError):
            state = read_state(project, name)
    return mode.keys(context_of(project, name, datetime.now(UTC), RunOptions(), state))


def status_of(project: Project, name: str, state: State) -> TableStatus:
    manifest, staged = state.manifest, state.staged(layout_of(project, name))
    segments = {
        r.key: SegmentStatus(
            r.key, "published", r.data_file.rows, r.checked_at, r.data_file.version
        )
        for r in state.records
    }
    for key, r in staged.records.items():
        segments[key] = SegmentStatus(
            key, "waiting", r.data_file.rows, r.checked_at, r.data_file.version
        )
    failed = failed_runs(project, state)
    # A segment that failed under other settings says nothing about these.
    outdated = any(run.step == "load" and run.settings_changed for run in failed)
    for key, failure in () if outdated else staged.failures.items():
        rows = segments[key].rows if key in segments else 0
        segments[key] = SegmentStatus(key, "failed", rows, failure.at, error=failure.error)
    picked = [r.checked_at for key, r in staged.records.items() if key in staged.picked]
    expect_every = project.tables[name].expect_every if name in project.tables else None
    in_order = sorted(segments) if len(segments) > len(state.records) else segments
    return TableStatus(
        name,
        state.table.uri,
        manifest.rows if manifest else None,
        dict(manifest.columns) if manifest else {},
        manifest.version if manifest else None,
        manifest.checked_at if manifest else None,
        overdue=bool(
            expect_every
            and (not manifest or datetime.now(UTC) - manifest.checked_at > expect_every)
        ),
        picked_at=max(picked, default=None),
        segments=tuple(segments[key] for key in in_order),
        failed_runs=failed,
        foreign_changes=state.foreign_changes,
        checks=recorded_results(project, state),
    )
