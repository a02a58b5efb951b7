"""What the tables of one run share: snapshots, leases, and the order in which both are taken.

A table's state is read from the lake before its snapshot is opened, and a commit is refused if the
lake has changed since. So an older snapshot never replaces a newer one.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Self

from seg_assets.config.project import Project
from seg_assets.core.errors import SegAssetsError, TransientError, UnfitValueError
from seg_assets.core.retrying import RetryPolicy
from seg_assets.lake.records import RowChanges
from seg_assets.lake.retention import lease
from seg_assets.lake.state import State
from seg_assets.pipeline.contracts import TableContext
from seg_assets.pipeline.lake_tables import lake_table
from seg_assets.pipeline.options import RunOptions
from seg_assets.pipeline.reports import Event, Retrying
from seg_assets.pipeline.snapshots import Snapshots
from seg_assets.runtime.control import RunControl
from seg_assets.runtime.turns import Turn

_STATES_AT_ONCE = 8


@dataclass
class _Group:
    """The tables that are read at one instant."""

    leases: dict[str, ExitStack | None] = field(default_factory=dict)
    """For each table that is still to be loaded. None until its state is first read."""
    states: dict[str, State | SegAssetsError] = field(default_factory=dict)
    users: set[str] = field(default_factory=set)
    """The tables in the middle of an attempt."""
    retired: list[tuple[ExitStack, set[str]]] = field(default_factory=list)
    """What closes each earlier snapshot, and the attempts that may still use it."""
    is_renewed: bool = False
    lock: threading.RLock = field(default_factory=threading.RLock)


class RunSession:
    """The open snapshots and leases of a run's tables. Leaving it closes them.

    Several threads may use it, each for another table.
    """

    def __init__(
        self,
        project: Project,
        names: Sequence[str],
        control: RunControl[Event],
        read_state: Callable[[Project, str], State],
    ) -> None:
        self.project, self.control = project, control
        self.delivering = threading.Lock()
        """Held for each delivery, since they share a ledger, and each has workers of its own."""
        self.caught_up: dict[str, RowChanges] = {}
        """The changes of the histories that were written before their own turn."""
        self._read_state = read_state
        self._snapshots = Snapshots(project, control)
        self._snapshots.expect(names)
        self._groups: dict[str, _Group] = defaultdict(_Group)
        for name in names:
            self._groups[self._snapshot_of(name)].leases[name] = None
        self._thorough: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._snapshots, ExitStack() as stack:
            for group in self._groups.values():
                for held in filter(None, group.leases.values()):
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
                    group = self._groups[connection := self._snapshot_of(name)]
                    with group.lock:
                        group.states.pop(name, None)
                        self.release(connection)
                self.control.sleep(policy.wait_after(error, number))
                number += 1

        while not is_done:
            yield attempt()

    @contextmanager
    def open(
        self, name: str, options: RunOptions, turn: Turn | None = None
    ) -> Iterator[TableContext]:
        group, thorough = self._groups[self._snapshot_of(name)], name in self._thorough
        with group.lock:
            state = self._state(group, name)
            group.users.add(name)
        with ExitStack() as resources:
            resources.callback(self._leave, group, name)
            yield TableContext(
                name, state, self._snapshots, options, resources, True, thorough, turn or Turn()
            )

    def release(self, connection: str) -> None:
        """Later attempts get a new snapshot. The old one closes when its last table leaves it."""
        if group := self._groups.get(connection):
            with group.lock:
                group.is_renewed = True
                self._retire(group, connection)

    def done_with(self, name: str) -> None:
        group = self._groups[connection := self._snapshot_of(name)]
        if name not in group.leases:
            return
        self._snapshots.done_with(name)
        with group.lock:
            group.states.pop(name, None)
            held = group.leases.pop(name)
            if not group.leases:
                self._retire(group, connection)
        if held:
            held.close()

    def _retire(self, group: _Group, connection: str) -> None:
        if not (closer := self._snapshots.detach(connection)):
            return
        if group.users:
            group.retired.append((closer, set(group.users)))
        else:
            closer.close()

    def _leave(self, group: _Group, name: str) -> None:
        with group.lock:
            group.users.remove(name)
            for closer, users in group.retired:
                users.discard(name)
                if not users:
                    closer.close()
            group.retired = [(closer, users) for closer, users in group.retired if users]

    def _state(self, group: _Group, name: str) -> State:
        """Read, under a lease, together with those of all tables that will share its snapshot."""
        # An old state suits a new snapshot too. But if another run has published this table, it
        # has probably published the others, and each would fail its first attempt.
        if group.is_renewed and name in group.states and _is_outdated(group.states[name]):
            group.states = {n: state for n, state in group.states.items() if n in group.users}
        if name not in group.states:
            unread = [other for other in group.leases if other not in group.states]
            read = partial(self._leased_state, group)
            if len(unread) == 1:
                group.states[name] = read(name)
            else:
                with ThreadPoolExecutor(_STATES_AT_ONCE) as threads:
                    group.states.update(zip(unread, threads.map(read, unread), strict=True))
            self._retire(group, self._snapshot_of(name))  # it would be older than these states
        if isinstance(state := group.states[name], SegAssetsError):
            raise state
        return state

    def _leased_state(self, group: _Group, name: str) -> State | SegAssetsError:
        self.control.check()
        try:
            if group.leases[name] is None:
                held = ExitStack()
                held.enter_context(lease(lake_table(self.project, name)))
                group.leases[name] = held
            return self._read_state(self.project, name)
        except SegAssetsError as error:
            return error

    def _snapshot_of(self, name: str) -> str:
        """Tables with the same one are read at one instant."""
        project = self.project
        shares = project.kind(name).shares_snapshot
        return str(project.tables[name].source.connection) if shares else f"only {name}"


def _is_outdated(state: State | SegAssetsError) -> bool:
    if isinstance(state, SegAssetsError):
        return isinstance(state, TransientError)
    version = state.published.delta.version() if state.published else None
    last = state.table.last_commit(version)
    return version != (last[0] if last else None)
