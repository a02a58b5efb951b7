"""Choose the data files that have to be compared to find what changed between two versions."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from seg_assets.lake.records import DataFile, SegmentRecord


def differing_files(
    before: Sequence[SegmentRecord], after: Sequence[SegmentRecord]
) -> tuple[list[DataFile], list[DataFile]]:
    """Old and new data files that differ by exactly the rows by which these segments differ.

    Files with the same rows cancel out. A file that was patched from an old one is stood in for by
    the rows that it lost and gained.
    """
    old, new = ([r.data_file for r in records if r.data_file.rows] for records in (before, after))
    old, new = _without(old, [f.version for f in new]), _without(new, [f.version for f in old])
    patched: dict[tuple[str | None, str | None], list[DataFile]] = defaultdict(list)
    for data_file in new:
        if patch := data_file.patch:
            patched[patch.removed.path, patch.added.path].append(data_file)
    available = Counter(data_file.version for data_file in old)
    bases, results, stand_ins = [], [], []
    for group in patched.values():
        patches = [data_file.patch for data_file in group if data_file.patch]
        needed = Counter(patch.base for patch in patches)
        if len(group) == patches[0].shared_by and all(available[v] >= n for v, n in needed.items()):
            available.subtract(needed)
            bases += [patch.base for patch in patches]
            results += [data_file.version for data_file in group]
            stand_ins.append(patches[0])
    return (
        _without(old, bases) + [patch.removed for patch in stand_ins if patch.removed.rows],
        _without(new, results) + [patch.added for patch in stand_ins if patch.added.rows],
    )


def _without(data_files: Sequence[DataFile], versions: Sequence[str]) -> list[DataFile]:
    """The data files, less one for each time that its version is listed."""
    unmatched, rest = Counter(versions), []
    for data_file in data_files:
        if unmatched[version := data_file.version]:
            unmatched[version] -= 1
        else:
            rest.append(data_file)
    return rest
