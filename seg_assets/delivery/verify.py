"""Compare a destination with the published table, value by value. Changes nothing."""

from contextlib import closing
from typing import Any

import pyarrow as pa

from seg_assets.config.project import Project
from seg_assets.core.errors import LoadError
from seg_assets.delivery.areas import area_of, covered
from seg_assets.delivery.losses import describe_lost, lost_columns
from seg_assets.delivery.opening import target_of, with_columns
from seg_assets.delivery.ownership import claimed
from seg_assets.delivery.versions import Versions, version_of
from seg_assets.destinations.areas import EVERYTHING
from seg_assets.destinations.ledger import Ledger
from seg_assets.lake.state import State
from seg_assets.lake.writer import SegmentSink, read_back
from seg_assets.modes.base import WHOLE
from seg_assets.pipeline.reports import SegmentVerdict
from seg_assets.pipeline.snapshots import Snapshots
from seg_assets.runtime.control import RunControl
from seg_assets.sources.database.connect import open_snapshot
from seg_assets.sources.database.settings import DatabaseSource
from seg_assets.sources.database.snapshot import TypeHints

KEY = "(destination)"


def lags(project: Project, name: str, state: State) -> bool:
    """Whether its last merge was of another version of the table. In doubt, yes."""
    control: RunControl[Any] = RunControl()
    try:
        with target_of(project, name, control) as target:
            last = Ledger(target).last_merge()
            return state.manifest is not None and last != version_of(state.manifest)
    except LoadError:
        return state.manifest is not None


def verify_destination(name: str, state: State, snapshots: Snapshots) -> SegmentVerdict:
    assert state.manifest
    project, manifest = snapshots.project, claimed(state)
    data_files = [record.data_file for record in covered(manifest)]
    rows = sum(data_file.rows for data_file in data_files)
    with target_of(project, name, snapshots.control) as target:
        target = with_columns(target, manifest)
        given = Versions(state.table).given(Ledger(target).last_merge())
        if given and (lost := lost_columns(project, name, target, manifest, given[0])):
            return SegmentVerdict(KEY, rows, target.count(EVERYTHING), describe_lost(lost))
        if missing := [column.name for column in target.columns if not column.exists]:
            what = f"has no column {missing[0]}" if target.exists else "does not exist"
            return SegmentVerdict(KEY, rows, 0, f"{target.name} {what}")
        # The server spells JSON and the like in its own way, unless that is where they came from.
        native = manifest.memo.get("types", {}).get(target.database.engine, {})
        columns = [
            column
            for column in target.columns
            if column.declared.family != "other"
            or native.get(column.source.name) == column.declared.sql
        ]
        ours, connection = area_of(manifest), target.database.name
        area = EVERYTHING if ours is None else ours
        if (found := target.count(area)) != rows or not columns:
            return SegmentVerdict(KEY, rows, found, None if found == rows else "row counts differ")
        names = ", ".join(target.database.dialect.quote(column.name) for column in columns)
        query = f"SELECT {names} FROM {target.sql} WHERE {target.where(area)}"
        schema = pa.schema(column.source for column in columns)
        writer, session = SegmentSink(None, schema), open_snapshot(snapshots.opening(connection))
        with closing(session), snapshots.control.braking(session.interrupt):
            typing = TypeHints({column.name: column.source.type for column in columns})
            view = session.view(DatabaseSource(connection=connection, query=query), typing)
            view.read(WHOLE, [0], lambda chunk: writer.write(chunk.table))
    stored = [
        read_back(state.table.store, data_file, schema)
        for data_file in data_files
        if data_file.rows
    ]
    same = (
        writer.close().digest == sum(data_file.digest for data_file in stored if data_file) % 2**64
    )
    return SegmentVerdict(KEY, rows, found, None if same else "values differ")
