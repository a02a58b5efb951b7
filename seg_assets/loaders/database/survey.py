"""Count and fingerprint a table's segments at the source, under the run's snapshot."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from seg_assets.core.errors import RejectedError, TimedOutError
from seg_assets.core.protocols import Tally
from seg_assets.lake.records import DataFile, SegmentRecord
from seg_assets.loaders.database.cut import CutTable

_MOST_TIMEOUTS = 3


@dataclass
class Survey:
    """What the source holds in each segment, by its index in the cut. `run` fills it in."""

    table: CutTable
    scope: list[int]
    """The segments to survey."""
    tallies: dict[int, Tally] = field(default_factory=dict)
    errors: dict[int, str] = field(default_factory=dict)
    """The errors of the segments that the source would not count."""
    left_out: int = 0
    """The number of rows that match no segment."""
    seconds: float = 0.0

    @property
    def counted(self) -> list[int]:
        return [index for index in self.scope if index not in self.errors]

    @cached_property
    def basis(self) -> str:
        """The prefix of all fingerprints. Those with another prefix cannot be compared."""
        return self.table.view.basis

    @cached_property
    def stamp(self) -> str | None:
        return self.table.view.stamp(self.table.cut)

    def run(self, *, prove: bool, count_left_out: bool) -> None:
        """Count the rows of each segment and, with `prove`, sum their proofs."""
        view, cut = self.table.view, self.table.cut
        left_out_index = len(cut.segments)
        indexes = list(self.scope)
        if count_left_out and cut.leftover is not None:
            indexes.append(left_out_index)
        started = time.monotonic()
        if indexes:
            self._tally(indexes, prove=prove)
        self.seconds = time.monotonic() - started
        self.left_out = self.tallies.pop(left_out_index, Tally(0)).rows
        left_out_error = self.errors.pop(left_out_index, None)
        if self.errors:
            return  # nothing will be published, and the checks below would fail in the same way
        if left_out_error:
            raise RejectedError(f"cannot count the rows that no segment matches: {left_out_error}")
        view.check_overlap(cut)
        cut.check_leftover(self.left_out)

    def fingerprint(self, tally: Tally) -> str | None:
        proof = tally.proof if tally.rows else 0
        return None if proof is None else f"{self.basis}:{tally.rows}:{proof:x}"

    def has_same_stamp(self, record: SegmentRecord) -> bool:
        """Whether the source's whole table is unchanged since this record was read."""
        return self.stamp is not None and record.stamp == self.stamp

    def record(self, index: int, data_file: DataFile, proof: int | None = None) -> SegmentRecord:
        """The record of a segment that was just read. `proof` is the sum that the read gave."""
        tally, table = self.tallies[index], self.table
        is_surveyed = proof is None and tally.proof is not None
        fingerprint = self.fingerprint(tally if is_surveyed else Tally(data_file.rows, proof))
        return SegmentRecord(
            table.cut.segments[index], data_file, table.snapshot_at, fingerprint, self.stamp
        )

    def empty_record(self, index: int) -> SegmentRecord:
        return self.record(index, DataFile(self.table.columns))

    def _tally(self, indexes: Sequence[int], *, prove: bool) -> None:
        """Halve a query that is refused or times out, so that one segment stops no other."""
        view, cut = self.table.view, self.table.cut
        try:
            self.tallies |= view.survey(cut, indexes, prove=prove, connections=self.table.workers)
        except (RejectedError, TimedOutError) as error:
            if isinstance(error, TimedOutError) and len(self.errors) >= _MOST_TIMEOUTS:
                raise  # as on a key with no index, where a small segment takes as long as all
            if len(indexes) == 1 or cut.by_position:
                self.errors |= dict.fromkeys(indexes, str(error))
                return
            half = len(indexes) // 2
            self._tally(indexes[:half], prove=prove)
            self._tally(indexes[half:], prove=prove)
