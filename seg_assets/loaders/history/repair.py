"""Go on with a history whose data files another tool has compacted, or that has lost one."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import pyarrow as pa

from seg_assets.lake.reader import tables_in
from seg_assets.lake.records import DataFile
from seg_assets.lake.state import State
from seg_assets.lake.table import schema_of
from seg_assets.lake.writer import write_segment
from seg_assets.loaders.history.columns import VALID_TO
from seg_assets.loaders.history.segments import CurrentSegment, HistorySegments
from seg_assets.schema.evolve import conformed

_NO_SEGMENT = "(compacted)"
"""No table has a segment of this key, so the next comparison moves these rows to their own."""


def with_compacted_rows(history: HistorySegments, state: State) -> HistorySegments:
    """If files are gone that another tool has compacted, take their rows from its files.

    The pipeline has checked that those hold the same rows, unless the user has allowed a loss.
    """
    if not (state.published and state.compacted_files):
        return history
    live = state.published.live.paths
    replaced = [r for r in state.records if r.data_file.path and r.data_file.path not in live]
    if all(map(state.holds, replaced)):
        return history
    store, schema = state.table.store, schema_of(history.columns)

    def compacted_rows(*, closed: bool) -> Iterator[pa.Table]:
        for path in state.compacted_files:
            for rows in tables_in(store, path):
                rows = conformed(rows, schema)
                yield rows.filter(rows[VALID_TO].is_valid() if closed else rows[VALID_TO].is_null())

    rest = without(history, [record.data_file for record in replaced])
    current = CurrentSegment(write_segment(store, schema, compacted_rows(closed=False)), None)
    closed = write_segment(store, schema, compacted_rows(closed=True))
    return replace(
        rest,
        current={**rest.current, _NO_SEGMENT: current},
        closed=[closed, *rest.closed] if closed.rows else rest.closed,
    )


def without(history: HistorySegments, lost: Collection[DataFile]) -> HistorySegments:
    """The history without these files. Its next comparison copies the current rows again."""
    paths = {data_file.path for data_file in lost}
    return replace(
        history,
        current={k: own for k, own in history.current.items() if own.data_file.path not in paths},
        closed=[data_file for data_file in history.closed if data_file.path not in paths],
    )
