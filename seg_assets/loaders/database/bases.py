"""Choose the data files from which the changed segments of a database's table are patched.

A poor choice costs only time, since rows are matched by their proofs.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from seg_assets.core.slices import KeyRange, Recent, Slice
from seg_assets.lake.proofs import MOST_PROVED_ROWS
from seg_assets.lake.records import KEPT, DataFile, SegmentRecord
from seg_assets.loaders.database.patch_job import Bases
from seg_assets.loaders.database.survey import Survey
from seg_assets.sources.database.edits import MOST_FETCHED_SHARE


def bases_for(survey: Survey, candidates: Mapping[int, Sequence[SegmentRecord]]) -> Bases:
    """The bases of those segments that have any. Each one's candidates come oldest first."""
    table, cut = survey.table, survey.table.cut
    proved = [index for index in candidates if survey.tallies[index].proof is not None]
    if not (proved and table.view.lists_proofs):
        return {}
    slices = {segment.key: segment.slice for segment in cut.segments}
    published = [r for r in table.state.records if r.key != KEPT.key and _can_serve(survey, r)]
    if cut.by_position:  # any row may have moved to any segment
        files = [record.data_file for record in published]
        rows = sum(tally.rows for tally in survey.tallies.values())
        is_whole = len(proved) == len(cut.segments)
        return dict.fromkeys(proved, files) if is_whole and _fits_in_memory(files, rows) else {}
    recut = _Recut(
        [record for record in published if slices.get(record.key) != record.segment.slice]
    )
    overlapping = {index: recut.overlapping(cut.slices[index]) for index in proved}
    claims = Counter(id(file) for files in overlapping.values() for file in files)
    bases = {}
    for index in proved:
        usable = (r.data_file for r in reversed(candidates[index]) if _can_serve(survey, r))
        own = next(usable, DataFile(table.columns))
        others = [file for file in overlapping[index] if file is not own]
        # As when the table has grown by many segments, which all overlap its old last one.
        expected = own.rows + sum(file.rows / claims[id(file)] for file in others)
        if expected < (1 - MOST_FETCHED_SHARE) * survey.tallies[index].rows:
            continue
        for files in ([own], [own, *others]):
            if _fits_in_memory(files, survey.tallies[index].rows):
                bases[index] = files
    return bases


def _can_serve(survey: Survey, record: SegmentRecord) -> bool:
    """Whether its proofs can be compared with those that the source has now."""
    return (
        record.data_file.proofs is not None
        and (record.fingerprint or "").startswith(survey.basis)
        and record.data_file.columns == survey.table.columns
        and survey.table.state.holds(record)
    )


def _fits_in_memory(files: Sequence[DataFile], source_rows: int) -> bool:
    """Whether these files have rows, and neither they nor the source have too many."""
    rows = sum(file.rows for file in files)
    return rows > 0 and max(rows, source_rows) <= MOST_PROVED_ROWS


class _Recut:
    """The published segments whose slices have changed, so that their rows may be in others now."""

    def __init__(self, records: Sequence[SegmentRecord]) -> None:
        self._recent = [r.data_file for r in records if isinstance(r.segment.slice, Recent)]
        self._ranges: list[tuple[Any, DataFile]] = [
            (r.segment.slice, r.data_file) for r in records if isinstance(r.segment.slice, KeyRange)
        ]

    def overlapping(self, piece: Slice) -> list[DataFile]:
        if not isinstance(piece, KeyRange):
            return []
        files, first = list(self._recent), 0
        with suppress(TypeError):  # the split key has another type now
            if piece.start is not None:
                first = bisect_right(
                    self._ranges, (False, piece.start), key=lambda r: (r[0].stop is None, r[0].stop)
                )
            for at in range(first, len(self._ranges)):
                old, data_file = self._ranges[at]
                if None not in (old.start, piece.stop) and old.start >= piece.stop:
                    break
                files.append(data_file)
        return files
