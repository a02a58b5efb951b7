"""Count and hash the rows that each data file of an input has in each granule.

A granule is one value of the query's time expression, such as a month. It is recomputed only if its
sum over all files changed. That notices rows that left it as well as rows that entered it, however
the input is cut, and never needs the old rows.
"""

from collections.abc import Mapping, Sequence

import pyarrow as pa

from seg_assets.lake.records import DataFile, Manifest, SegmentRecord
from seg_assets.loaders.transforms.query_runner import QueryRunner
from seg_assets.loaders.transforms.row_hashes import Sums, difference, net_sums, sums_by_file
from seg_assets.query_analysis.granules import TIME_TYPES, Granule, key_sql

Tallies = dict[str, list[int]]
"""One data file's granules, each with its rows, their hash, and 1 if that is the file's digest."""


class TalliedInput:
    """One version of a driver, seen by granule."""

    def __init__(self, manifest: Manifest, tallies: Mapping[str, Tallies]) -> None:
        self._segments = [
            (r, tallies[r.data_file.version]) for r in manifest.records if r.data_file.rows
        ]
        self.sums = net_sums(_sums(of_file) for _, of_file in self._segments)
        self.by_digest = {
            granule
            for _, of_file in self._segments
            for granule, entry in of_file.items()
            if entry[2]
        }
        """The granules whose sum has a whole file's digest in it."""

    def records_with(self, granules: set[str]) -> list[SegmentRecord]:
        """The segments that have rows in any of these granules."""
        return [record for record, of_file in self._segments if not granules.isdisjoint(of_file)]


def tally(
    runner: QueryRunner, table: str, granule: Granule, known: Mapping[str, Tallies]
) -> dict[str, Tallies]:
    """The tallies of each data file, by its version. Files that are `known` are not opened."""
    data_files = {
        data_file.version: data_file
        for data_file in runner.all_rows(table).data_files
        if data_file.rows
    }
    tallies = {version: known[version] for version in data_files if version in known}
    bounded = _by_bounds(
        runner,
        table,
        granule,
        [file for version, file in data_files.items() if version not in tallies],
    )
    # The two kinds of hash cannot be compared, so a granule stays with the kind that it had.
    before = [(key, entry[2]) for old in known.values() for key, entry in old.items()]
    by_rows = {key for key, _ in before} - {key for key, is_digest in before if is_digest}
    tallies |= {
        version: of_file for version, of_file in bounded.items() if by_rows.isdisjoint(of_file)
    }
    if rest := [data_file for version, data_file in data_files.items() if version not in tallies]:
        tallies |= _by_rows(runner, table, granule, rest, known)
    return tallies


def _by_bounds(
    runner: QueryRunner, table: str, granule: Granule, data_files: Sequence[DataFile]
) -> dict[str, Tallies]:
    """Tally, unopened, the files whose first and last time are in one granule, by their digest."""
    name, kind = next(c for c in runner.inputs[table].columns if c[0].lower() == granule.column)
    profiles = [(data_file, data_file.profile.get(name)) for data_file in data_files]
    bounded = [
        (data_file, p[1], p[2]) for data_file, p in profiles if p and not p[0] and p[1] and p[2]
    ]
    if not (bounded and granule.monotonic and kind in TIME_TYPES):
        return {}
    ends = pa.table({"low": [b[1] for b in bounded], "high": [b[2] for b in bounded]})
    runner.cursor.register("file bounds", ends)
    low, high = (key_sql(granule.of(f"{end}::{kind}")) for end in ends.column_names)
    safe = "true"
    if kind == "timestamptz" or "TIMESTAMPTZ" in granule.template:
        # Where clocks change, a later time can have an earlier granule.
        safe = " AND ".join(
            f"timezone({end}::timestamptz - INTERVAL 3 HOUR) = "
            f"timezone({end}::timestamptz + INTERVAL 3 HOUR)"
            for end in ends.column_names
        )
    keys = runner.cursor.sql(f'SELECT {low}, {high}, {safe} FROM "file bounds"').to_arrow_table()
    return {
        data_file.version: {first: [data_file.rows, data_file.digest, 1]}
        for (data_file, _, _), first, last, is_safe in zip(
            bounded, *(column.to_pylist() for column in keys.columns), strict=True
        )
        if first == last is not None and is_safe
    }


def _by_rows(
    runner: QueryRunner,
    table: str,
    granule: Granule,
    data_files: Sequence[DataFile],
    known: Mapping[str, Tallies],
) -> dict[str, Tallies]:
    """Tally these files by the used columns. Of a patched file, only the patch is read."""
    patches = {
        data_file.version: patch
        for data_file in data_files
        if (patch := data_file.patch)
        and patch.base in known
        and not any(is_digest for _, _, is_digest in known[patch.base].values())
        and all(runner.has_file(table, file) for file in (patch.removed, patch.added))
    }
    to_read = [data_file for data_file in data_files if data_file.version not in patches]
    to_read += [file for patch in patches.values() for file in (patch.removed, patch.added)]
    sums = sums_by_file(runner, table, to_read, granule)
    sums |= {
        version: net_sums(
            [_sums(known[patch.base]), difference(sums, [patch.removed], [patch.added])]
        )
        for version, patch in patches.items()
    }
    return {
        data_file.version: {key: [*pair, 0] for key, pair in sums[data_file.version].items()}
        for data_file in data_files
    }


def _sums(tallies: Tallies) -> Sums:
    return {granule: (rows, total) for granule, (rows, total, _) in tallies.items()}
