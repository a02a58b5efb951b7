"""Survey a table's segments under the run's snapshot, and decide which have to be read.

A segment is kept only if the source proves that it holds the same rows. In doubt it is read.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from seg_assets.core.errors import RejectedError, TimedOutError
from seg_assets.core.protocols import Tally
from seg_assets.lake.records import DataFile, SegmentRecord
from seg_assets.lake.writer import columns_of
from seg_assets.loaders.database.cut import CutTable
from seg_assets.loaders.database.scope import scope_of
from seg_assets.pipeline.options import RunOptions

_MOST_TIMEOUTS = 3


@dataclass
class Survey:
    table: CutTable
    scope: list[int]
    tallies: dict[int, Tally] = field(default_factory=dict)
    errors: dict[int, str] = field(default_factory=dict)
    """Of segments that the source would not even count."""
    current: dict[int, SegmentRecord] = field(default_factory=dict)
    """Segments that need no read."""
    reasons: dict[int, str] = field(default_factory=dict)
    left_out: int = 0
    survey_seconds: float = 0.0

    @property
    def to_read(self) -> list[int]:
        return [i for i in self.scope if i not in self.current and i not in self.errors]

    @cached_property
    def basis(self) -> str:
        return self.table.view.basis

    @cached_property
    def stamp(self) -> str | None:
        return self.table.view.stamp(self.table.cut)

    def fingerprint(self, tally: Tally) -> str | None:
        proof = tally.proof if tally.rows else 0
        return None if proof is None else f"{self.basis}:{tally.rows}:{proof:x}"

    def record(self, index: int, data_file: DataFile, proof: int | None = None) -> SegmentRecord:
        """For rows that were just read. `proof` is the read's own."""
        tally, table = self.tallies[index], self.table
        fingerprint = self.fingerprint(
            tally if tally.proof is not None else Tally(data_file.rows, proof)
        )
        return SegmentRecord(
            table.cut.segments[index], data_file, table.snapshot_at, fingerprint, self.stamp
        )

    def empty(self, index: int) -> SegmentRecord:
        return self.record(index, DataFile(columns_of(self.table.view.schema)))


def assess(table: CutTable, options: RunOptions) -> Survey:
    state, cut = table.state, table.cut
    waiting = state.staged(table.layout)
    found = Survey(table, scope_of(table, waiting, options))
    published = state.by_key
    # Rows by position fit together only if they come from one scan, as published ones do.
    sources = [published] if cut.by_position else [published, waiting.records]
    known = {
        index: [source[key] for source in sources if (key := cut.segments[index].key) in source]
        for index in found.scope
    }
    shared = {
        index: record
        for index in found.scope
        if (record := waiting.records.get(cut.segments[index].key))
        if options.has_read(record.checked_at) and not cut.by_position
    }
    picked = options.picked.get(table.name)
    forced = {
        i for i in found.scope if options.full and (picked is None or cut.segments[i].key in picked)
    }
    # What a share has read is checked like any other segment, and stands in for no other read.
    known |= {index: [shared[index]] for index in forced & shared.keys()}
    forced -= shared.keys()
    prove = any(
        records and index not in forced and not any(_stamped(r, found) for r in records)
        for index, records in known.items()
    )
    survey(found, prove=prove, leftover=table.name not in options.stage_only)

    for index, tally in found.tallies.items():
        segment, fingerprint = cut.segments[index], found.fingerprint(tally)
        same = [
            record
            for record in known[index]
            if _stamped(record, found) or (fingerprint and record.fingerprint == fingerprint)
        ]
        if fingerprint is None and (own := shared.get(index)) and own.segment == segment:
            # With no fingerprint, the count is all that any read is checked by.
            alike = (own.data_file.rows, own.data_file.columns) == (
                tally.rows,
                columns_of(table.view.schema),
            )
            same += [own] * alike
        usable = next(filter(state.holds, same), None)
        if index in forced:
            found.reasons[index] = "a full read was asked for"
        elif usable:
            found.current[index] = replace(
                usable, segment=segment, checked_at=table.snapshot_at, stamp=found.stamp
            )
            staged = usable is not published.get(segment.key)
            found.reasons[index] = "read earlier, and unchanged since" if staged else "unchanged"
        elif same:
            found.reasons[index] = "its file is missing or damaged"
        elif segment.key in waiting.failures:
            found.reasons[index] = "it failed last time"
        else:
            found.reasons[index] = _why(known[index][-1] if known[index] else None, tally, found)
    if cut.by_position and found.to_read:
        found.reasons |= dict.fromkeys(found.current, "with no key, all rows are read together")
        found.current.clear()
    return found


def survey(found: Survey, *, prove: bool, leftover: bool) -> None:
    """Fill in the tallies. A survey that is refused or times out is halved, so that the segment
    at fault stops none of the others.
    """
    view, cut = found.table.view, found.table.cut
    rest = len(cut.segments)

    def tally(indexes: Sequence[int]) -> None:
        try:
            found.tallies |= view.survey(cut, indexes, prove=prove)
        except (RejectedError, TimedOutError) as error:
            if isinstance(error, TimedOutError) and len(found.errors) >= _MOST_TIMEOUTS:
                raise  # as on a key with no index, where a small segment takes as long as all
            if len(indexes) == 1 or cut.by_position:
                found.errors |= dict.fromkeys(indexes, str(error))
                return
            tally(indexes[: len(indexes) // 2])
            tally(indexes[len(indexes) // 2 :])

    started = time.monotonic()
    if indexes := found.scope + [rest] * (leftover and cut.leftover is not None):
        tally(indexes)
    found.survey_seconds = time.monotonic() - started
    found.left_out = found.tallies.pop(rest, Tally(0)).rows
    uncounted = found.errors.pop(rest, None)
    found.reasons |= dict.fromkeys(found.errors, "the source would not count its rows")
    if found.errors:
        return  # nothing will be published, and the checks below would fail in the same way
    if uncounted:
        raise RejectedError(f"cannot count the rows that no segment matches: {uncounted}")
    view.check_overlap(cut)
    cut.check_leftover(found.left_out)


def _stamped(record: SegmentRecord, found: Survey) -> bool:
    return found.stamp is not None and record.stamp == found.stamp


def _why(last: SegmentRecord | None, tally: Tally, found: Survey) -> str:
    if last is None:
        return "not loaded yet"
    if last.data_file.columns != columns_of(found.table.view.schema):
        return "the columns changed"
    if last.data_file.rows != tally.rows:
        return "rows were added" if tally.rows > last.data_file.rows else "rows were removed"
    if tally.proof is None or last.fingerprint is None:
        return "nothing proves that it is unchanged"
    if not last.fingerprint.startswith(found.basis):
        return "the table was rewritten or altered, or its server restarted"
    return "rows changed"
