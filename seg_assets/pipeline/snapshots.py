"""One `now` for a run, and one snapshot for each of its connections."""

from contextlib import ExitStack
from datetime import UTC, datetime
from typing import Any, Self

import pyarrow as pa

from seg_assets.config.project import Project
from seg_assets.core.errors import ConfigError, blaming
from seg_assets.core.protocols import View
from seg_assets.lake.state import State
from seg_assets.lake.table import schema_of
from seg_assets.modes.registry import mode_names
from seg_assets.runtime.control import RunControl
from seg_assets.sources.database.connect import connection_spec, open_snapshot
from seg_assets.sources.database.engines import engine_for
from seg_assets.sources.database.settings import DatabaseSource
from seg_assets.sources.database.snapshot import ConnectionSpec, Snapshot, TypeHints
from seg_assets.sql.types import parse_types


class Snapshots:
    """The database snapshots of one command. Each opens when a table first needs it."""

    def __init__(self, project: Project, control: RunControl[Any]) -> None:
        self.project = project
        self.control = control
        self.now = datetime.now(UTC)
        self._open: dict[str, tuple[Snapshot, ExitStack]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for connection in list(self._open):
            self.release(connection)

    def view(self, name: str, state: State, *, thorough: bool) -> tuple[View, datetime]:
        """A table's source, and when its snapshot began."""
        table = self.project.tables[name]
        assert isinstance(table.source, DatabaseSource)
        declared = parse_types(table.types)
        schema = schema_of(state.manifest.columns) if state.manifest else pa.schema([])
        published = {field.name: field.type for field in schema}
        rows_stay = table.segmentation.accumulates or table.perimeter is not None
        typing = TypeHints(declared, published, thorough, rows_stay)
        with blaming("source.connection"):
            snapshot = self._snapshot(connection := table.source.connection)
        engine, mode = engine_for(self.opening(connection).url.drivername), table.segmentation
        if mode.active and mode.type not in (taken := mode_names(engine.modes)):
            raise ConfigError(
                f"{engine.name} cannot be split by `{mode.type}`. Use one of: {', '.join(taken)}.",
                "segmentation.type",
            )
        return snapshot.view(table.source, typing), snapshot.opened_at

    def opening(self, name: str) -> ConnectionSpec:
        project = self.project
        return connection_spec(
            name,
            project.connections[name],
            project.folder,
            project.timezone,
            self.now,
            project.environment,
        )

    def release(self, connection: str) -> None:
        """The next view on this connection has a new snapshot."""
        if connection in self._open:
            self._open.pop(connection)[1].close()

    def _snapshot(self, name: str) -> Snapshot:
        if name not in self._open:
            snapshot, stack = open_snapshot(self.opening(name)), ExitStack()
            snapshot.pause = self.control.sleep
            stack.callback(snapshot.close)
            self._open[name] = snapshot, stack
            stack.enter_context(self.control.interrupted_by(snapshot.interrupt))
        return self._open[name][0]
