"""Compare segments that were just read from the source with the published ones, for `verify`."""

from collections.abc import Collection, Iterable

from seg_assets.core.files import THINNED
from seg_assets.lake.records import DataFile, SegmentRecord
from seg_assets.lake.state import State
from seg_assets.lake.table import schema_of
from seg_assets.lake.writer import read_back
from seg_assets.pipeline.contracts import SegmentResult
from seg_assets.pipeline.reports import SegmentVerdict

DAMAGED = "its file is missing or damaged"


def compare_segments(
    state: State, results: Iterable[SegmentResult], all_keys: Collection[str] | None
) -> tuple[SegmentVerdict, ...]:
    """A published segment that has rows and is not among `all_keys` is a fault too."""
    verdicts = [_verdict(state, result) for result in results]
    for record in state.records if all_keys is not None else ():
        if record.data_file.rows and record.key not in (all_keys or ()):
            verdicts.append(
                SegmentVerdict(record.key, 0, record.data_file.rows, "no longer in the plan")
            )
    return tuple(verdicts)


def _verdict(state: State, result: SegmentResult) -> SegmentVerdict:
    published, source = state.by_key.get(result.key), result.record
    table_rows = published.data_file.rows if published else 0
    if result.error or source is None:
        problem = f"the source cannot be read: {result.error}"
        return SegmentVerdict(result.key, 0, table_rows, problem)
    source_rows = source.data_file.rows
    if published is None:
        is_missing = source_rows or not result.was_read
        return SegmentVerdict(result.key, source_rows, 0, "not loaded" if is_missing else None)
    return SegmentVerdict(result.key, source_rows, table_rows, _problem(state, published, source))


def _problem(state: State, published: SegmentRecord, source: SegmentRecord) -> str | None:
    stored, read = published.data_file, source.data_file
    is_equal = _has_rows_of(state, stored, read)
    # That comparison has read the whole file, unless it has columns that the source has not.
    if not (is_equal and set(stored.columns) <= set(read.columns)) and not state.is_sound(stored):
        return DAMAGED
    if is_equal:
        return None
    was_dropped = any(file.dropped or file.stamp == THINNED for file in published.files)
    if published.as_read and not (was_dropped and stored.rows < read.rows):
        if published.files:
            contents = [[file.content for file in r.files] for r in (published, source)]
            return None if contents[0] == contents[1] else "a file changed"
        if _was_thinned_from(published, source):
            return None
    return "values differ" if stored.rows == read.rows else "row counts differ"


def _has_rows_of(state: State, stored: DataFile, read: DataFile) -> bool:
    if stored.rows != read.rows:
        return False
    actual = read_back(state.table.store, stored, schema_of(read.columns))
    return actual is not None and (actual.rows, actual.digest) == (read.rows, read.digest)


def _was_thinned_from(published: SegmentRecord, source: SegmentRecord) -> bool:
    """Whether the source gives what it gave before `primary_key` took rows out of the segment."""
    if not published.members:
        return published.as_read == source.data_file.version
    # Its members were read at different times, so only their counts can be compared.
    counts = [{m.name: m.rows for m in r.members if m.rows} for r in (published, source)]
    return counts[0] == counts[1]
