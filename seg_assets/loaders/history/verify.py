"""Check that a history's files are whole, and that its current rows are those of its table."""

from seg_assets.lake.records import DataFile, SegmentRecord
from seg_assets.lake.state import State
from seg_assets.lake.table import schema_of
from seg_assets.lake.writer import read_back
from seg_assets.loaders.history.segments import HistorySegments, current_key
from seg_assets.pipeline.contracts import TableContext
from seg_assets.pipeline.reports import SegmentVerdict, TableVerdict


def verify(context: TableContext, history: HistorySegments, table: State) -> TableVerdict:
    name, state = table.table.name, context.state
    if table.published is None:
        return TableVerdict(context.name, problem=f"{name} is not published: seg-assets run {name}")
    if not history.is_up_to_date(table.published):
        problem = f"it lacks the last version of {name}. Record it: seg-assets run {context.name}"
        return TableVerdict(context.name, problem=problem)
    schema = schema_of(table.published.manifest.columns)
    originals = {current_key(record.key): record.data_file for record in table.records}

    def problem_of(own: DataFile, original: DataFile | None) -> str | None:
        context.control.check()
        if not state.is_sound(own):
            return "its file is missing or damaged"
        if original is None:  # closed rows have nothing to be compared with
            return None
        if (expected := read_back(table.table.store, original, schema)) is None:
            return f"the file of {name} is missing or damaged"
        found = read_back(state.table.store, own, schema)
        return None if found == expected else f"its rows differ from those of {name}"

    def verdict_of(record: SegmentRecord) -> SegmentVerdict:
        own, original = record.data_file, originals.get(record.key)
        return SegmentVerdict(
            record.key, (original or own).rows, own.rows, problem_of(own, original)
        )

    return TableVerdict(context.name, tuple(map(verdict_of, state.records)))
