"""Choose the data files that have to be compared to find what changed between two versions."""

from collections import Counter
from collections.abc import Sequence

from seg_assets.lake.records import DataFile, SegmentRecord


def differing_files(
    before: Sequence[SegmentRecord], after: Sequence[SegmentRecord]
) -> tuple[list[DataFile], list[DataFile]]:
    """Old and new data files that differ by exactly the rows by which these segments differ.

    Files with the same rows cancel out. A file that was patched from an old one is stood in for by
    the rows that it lost and gained.
    """
    old = [record.data_file for record in before if record.data_file.rows]
    unmatched = Counter(data_file.version for data_file in old)
    removed: list[DataFile] = []
    added: list[DataFile] = []
    for data_file in (record.data_file for record in after if record.data_file.rows):
        if unmatched[data_file.version]:
            unmatched[data_file.version] -= 1
        elif (patch := data_file.patch) and unmatched[patch.base]:
            unmatched[patch.base] -= 1
            removed.append(patch.removed)
            added.append(patch.added)
        else:
            added.append(data_file)
    for data_file in old:
        if unmatched[data_file.version]:
            unmatched[data_file.version] -= 1
            removed.append(data_file)
    return [file for file in removed if file.rows], [file for file in added if file.rows]
