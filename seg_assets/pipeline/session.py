"""What the tables of one run share: snapshots, leases, and the order in which both are taken.

A table's state is read from the lake before its snapshot is opened, and a commit is refused if the
lake has changed since. So an older snapshot never replaces a newer one.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Self

from seg_assets.config.project import Project
from seg_assets.core.errors import SegAssetsError, TransientError, UnfitValueError
from seg_assets.core.retrying import RetryPolicy
from seg_assets.lake.retention import lease
from seg_assets.lake.state import State
from seg_assets.pipeline.contracts import TableContext
from seg_assets.pipeline.lake_tables import lake_table
from seg_assets.pipeline.options import RunOptions
from seg_assets.pipeline.reports import Event, Retrying
from seg_assets.pipeline.snapshots import Snapshots
from seg_assets.runtime.control import RunControl


class RunSession:
    """The open snapshots and leases of a run's tables. Leaving it closes them."""

    def __init__(
        self,
        project: Project,
        names: Sequence[str],
        control: RunControl[Event],
        read_state: Callable[[Project, str], State],
    ) -> None:
        self.project, self.control = project, control
        self._read_state = read_state
        self._snapshots = Snapshots(project, control)
        self._snapshots.expect(names)
        self._leases = {name: ExitStack() for name in names}
        """Of the tables that are still to be loaded."""
        self._states: dict[str, State | SegAssetsError] = {}
        self._thorough: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._snapshots, ExitStack() as stack:
            for held in self._leases.values():
                stack.push(held)

    def retry_policy(self, name: str) -> RetryPolicy:
        return RetryPolicy(
            self.project.names[name].retries,
            lambda error, seconds: self.control.emit(Retrying(name, str(error), seconds)),
        )

    def attempts(self, name: str) -> Iterator[AbstractContextManager[None]]:
        """A context for each attempt at loading the table, until one ends without an error.

        It swallows an error that is worth another attempt, and raises any other.
        """
        policy, number, is_done = self.retry_policy(name), 0, False

        @contextmanager
        def attempt() -> Iterator[None]:
            nonlocal number, is_done
            try:
                yield
                is_done = True
            except SegAssetsError as error:
                self.control.check()
                if isinstance(error, UnfitValueError) and name not in self._thorough:
                    self._thorough.add(name)
                    return
                if isinstance(error, TransientError):
                    self.release(self._snapshot_of(name))
                self.control.sleep(policy.wait_after(error, number))
                number += 1

        while not is_done:
            yield attempt()

    @contextmanager
    def open(self, name: str, options: RunOptions) -> Iterator[TableContext]:
        state, thorough = self._state(name), name in self._thorough
        with ExitStack() as resources:
            yield TableContext(name, state, self._snapshots, options, resources, True, thorough)

    def release(self, connection: str) -> None:
        """Close the connection's snapshot. Its remaining tables get a new one, and a new state."""
        self._snapshots.release(connection)
        for name in self._sharing(connection):
            self._states.pop(name, None)

    def done_with(self, name: str) -> None:
        self._snapshots.done_with(name)
        self._states.pop(name, None)
        if held := self._leases.pop(name, None):
            held.close()
        if not self._sharing(connection := self._snapshot_of(name)):
            self._snapshots.release(connection)

    def _state(self, name: str) -> State:
        """Read, under a lease, together with those of all tables that will share its snapshot."""
        if name not in self._states:
            for other in self._sharing(self._snapshot_of(name)):
                try:
                    self._leases[other].close()
                    self._leases[other].enter_context(lease(lake_table(self.project, other)))
                    self._states[other] = self._read_state(self.project, other)
                except SegAssetsError as error:
                    self._states[other] = error
        if isinstance(state := self._states[name], SegAssetsError):
            raise state
        return state

    def _sharing(self, connection: str) -> list[str]:
        return [name for name in self._leases if self._snapshot_of(name) == connection]

    def _snapshot_of(self, name: str) -> str:
        """Tables with the same one are read at one instant."""
        project = self.project
        shares = project.kind(name).shares_snapshot
        return str(project.tables[name].source.connection) if shares else f"only {name}"
