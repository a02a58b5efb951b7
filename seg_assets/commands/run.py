"""Load tables: plan, read what changed, and merge."""

import time
from collections.abc import Generator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace

from seg_assets.commands.selection import (
    delivered_files,
    has_failed_segments,
    has_failures,
    placed,
    select,
)
from seg_assets.config.project import Project
from seg_assets.core.errors import (
    ConfigError,
    LoadError,
    SegAssetsError,
    TransientError,
    UnfitValueError,
)
from seg_assets.core.retrying import RetryPolicy
from seg_assets.core.settings import expand
from seg_assets.lake.codec import NewerFormatError
from seg_assets.lake.retention import lease, remove_expired_if_due
from seg_assets.lake.state import State
from seg_assets.loaders.registry import kind_of
from seg_assets.pipeline.lake_tables import lake_table, read_state
from seg_assets.pipeline.options import RunOptions
from seg_assets.pipeline.reports import Event, Retrying, TableRun
from seg_assets.pipeline.run_failures import record_load, recording_delivery
from seg_assets.pipeline.snapshots import Snapshots
from seg_assets.runtime.control import RunControl, in_background
from seg_assets.sources.files.options import BadFileError

_DEFAULTS = RunOptions()


def run(
    project: Project, names: Sequence[str] = (), options: RunOptions = _DEFAULTS
) -> Generator[Event, None, None]:
    """Reads go on while the caller handles an event. Closing the generator stops them."""
    chosen = select(project, names, options)
    return in_background(lambda control: _Run(project, chosen, options, control).all())


class _Run:
    def __init__(
        self, project: Project, names: list[str], options: RunOptions, control: RunControl[Event]
    ) -> None:
        self.project, self.options, self.control = project, options, control
        self.snapshots = Snapshots(project, control)
        self.pending = {name: lake_table(project, name) for name in names}
        self.leases = {name: ExitStack() for name in names}
        self.only_delivered = {
            name for name in names if options.failed and not has_failures(project, name)
        }
        self.states: dict[str, State | SegAssetsError] = {}

    def all(self) -> None:
        with ExitStack() as stack:
            stack.enter_context(self.snapshots)
            for held in self.leases.values():
                stack.enter_context(held)
            failed: set[str] = set()
            for name, lake in list(self.pending.items()):
                started = time.monotonic()
                if blocked := sorted(failed.intersection(self.project.upstream(name))):
                    report = TableRun(name, error=f"{name}: not loaded, since {blocked[0]} failed.")
                elif name in self.only_delivered:
                    report = self._as_published(name)
                else:
                    report = self._table(name)
                failed.update([name] * bool(report.error and not report.published))
                self._done_with(name)
                delivered = True
                if report.published and self.project.names[name].destination:
                    report = self._delivered(report)
                    delivered = report.sent is not None
                # The next merge into a destination needs the rows that it was last given.
                if report.published and delivered:
                    with suppress(LoadError):  # `clean` would say what failed
                        remove_expired_if_due(lake, self.project.names[name].retention_days)
                self.control.emit(replace(report, seconds=time.monotonic() - started))

    def _table(self, name: str) -> TableRun:
        report, state = self._load(name)
        # Nothing is written to a lake that could not be read, or to another tool's table.
        if state:
            record_load(self.project, state, report.error, published=report.published)
        return report

    def _load(self, name: str) -> tuple[TableRun, State | None]:
        attempt, thorough, state, options = 0, False, None, self.options
        if options.failed and not has_failed_segments(self.project, read_state(self.project, name)):
            options = replace(options, failed=False)  # it failed as a whole
        while True:
            load = kind_of(self.project, name).load(name, options, self.control)
            try:
                state = self._state(name)
                return load.run(state, self.snapshots, thorough=thorough), state
            except SegAssetsError as error:
                self.control.check()
                if isinstance(error, UnfitValueError) and not thorough:
                    thorough = True
                    continue
                if isinstance(error, TransientError):
                    self._forget(self._snapshot(name))
                if failure := self._wait_or_fail(name, error, attempt):
                    report = replace(
                        load.report(),
                        error=failure,
                        misconfigured=isinstance(error, ConfigError),
                        bad_file=isinstance(error, BadFileError),
                    )
                    return report, None if isinstance(error, NewerFormatError) else state
                attempt += 1

    def _wait_or_fail(self, name: str, error: SegAssetsError, attempt: int) -> str | None:
        """Wait for the next attempt or, if there is to be none, give the message to fail with."""
        policy = RetryPolicy(
            self.project.names[name].retries,
            lambda error, seconds: self.control.emit(Retrying(name, str(error), seconds)),
        )
        try:
            self.control.sleep(policy.wait_after(error, attempt))
        except SegAssetsError as final:
            return str(placed(self.project, name, final))
        return None

    def _as_published(self, name: str) -> TableRun:
        manifest = read_state(self.project, name).manifest
        assert manifest
        return TableRun(name, published=True, rows=manifest.rows, version=manifest.version)

    def _delivered(self, report: TableRun) -> TableRun:
        from seg_assets.delivery.deliver import deliver  # late: most tables have none

        project, name = self.project, report.name
        connection = project.destination(name)[0]
        attempt = 0
        while True:
            try:
                if expand(project.connections[connection].url, project.environment).startswith(
                    "sqlite"
                ):
                    self._forget(connection)  # a snapshot of the same file would block the merge
                with recording_delivery(project, name):
                    return replace(report, sent=deliver(project, name, self.options, self.control))
            except SegAssetsError as error:
                self.control.check()
                if failure := self._wait_or_fail(name, error, attempt):
                    return replace(
                        report,
                        error="\n".join(filter(None, (report.error, failure))),
                        misconfigured=isinstance(error, ConfigError),
                    )
                attempt += 1

    def _state(self, name: str) -> State:
        """The lake is read before the snapshot is taken, and a merge is refused if the lake has
        changed since. So an older snapshot never replaces a newer one.
        """
        if name not in self.states:
            for other in self._sharing(self._snapshot(name)):
                try:
                    self.leases[other].close()
                    self.leases[other].enter_context(lease(self.pending[other]))
                    delivered_files(self.project, other)
                    self.states[other] = State.read(self.pending[other])
                except SegAssetsError as error:
                    self.states[other] = error
        if isinstance(state := self.states[name], SegAssetsError):
            raise state
        return state

    def _sharing(self, connection: str) -> list[str]:
        return [n for n in self.pending if self._snapshot(n) == connection]

    def _snapshot(self, name: str) -> str:
        """Tables with the same one are read at one instant. Only a database has one to share."""
        project = self.project
        shares = project.kind(name).shares_snapshot
        return str(project.tables[name].source.connection) if shares else f"only {name}"

    def _forget(self, connection: str) -> None:
        self.snapshots.release(connection)
        for name in self._sharing(connection):
            self.states.pop(name, None)

    def _done_with(self, name: str) -> None:
        del self.pending[name]
        self.states.pop(name, None)
        self.leases[name].close()
        if not self._sharing(connection := self._snapshot(name)):
            self.snapshots.release(connection)
