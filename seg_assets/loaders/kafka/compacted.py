"""Get a segment back from the files into which another tool has compacted the table."""

import pyarrow.compute as pc

from seg_assets.core.errors import LoadError
from seg_assets.lake.reader import tables_in
from seg_assets.lake.records import DataFile
from seg_assets.lake.state import State
from seg_assets.lake.table import schema_of
from seg_assets.lake.writer import write_segment
from seg_assets.loaders.kafka.segments import TopicSegment
from seg_assets.schema.evolve import conformed


def recover_segment(state: State, segment: TopicSegment) -> DataFile | None:
    """A new data file for the segment, or None unless the compacted files have just its rows."""
    if (record := state.by_key.get(segment.key)) is None:
        return None
    store, schema = state.table.store, schema_of(record.data_file.columns)
    offset = pc.field("_offset")
    in_range = (offset >= segment.start) & (offset < segment.stop)
    in_segment = (pc.field("_partition") == segment.partition) & in_range
    paths = state.compacted_files
    tables = (table.filter(in_segment) for path in paths for table in tables_in(store, path))
    try:
        data_file = write_segment(store, schema, (conformed(table, schema) for table in tables))
    except LoadError:  # they are lost too
        return None
    return data_file if data_file.version == record.data_file.version else None
