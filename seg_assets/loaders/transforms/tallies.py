"""Count and hash the rows that each data file of an input has in each granule.

A granule is one value of the query's time expression, such as a month. Its rows are the same
while its sum over all files is. That notices rows that left it as well as rows that entered it,
however the input is cut, and never needs the old rows.
"""

from collections.abc import Mapping, Sequence

import pyarrow as pa

from seg_assets.lake.records import DataFile, Manifest
from seg_assets.loaders.transforms.query_runner import QueryRunner
from seg_assets.loaders.transforms.row_hashes import Sums, net_sums, sums_by_file
from seg_assets.query_analysis.granules import TIME_TYPES, Granule, key_sql

Tallies = dict[str, list[int]]
"""One data file's granules, each with its rows, their hash, and 1 if that is the file's digest."""


class TalliedInput:
    """One version of a driver, seen by granule."""

    def __init__(self, manifest: Manifest, tallies: Mapping[str, Tallies]) -> None:
        self._tallies = tallies
        files = [tallies[r.data_file.version] for r in manifest.records if r.data_file.rows]
        self.sums = net_sums(map(_sums, files))
        self.by_digest = {key for of_file in files for key, entry in of_file.items() if entry[2]}
        """The granules whose sum has a whole file's digest in it."""

    def may_have(self, data_file: DataFile, granules: set[str]) -> bool:
        """Whether a file, or a patch's file, may have rows in these granules."""
        of_file = self._tallies.get(data_file.version)
        return of_file is None or not granules.isdisjoint(of_file)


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
    """Tally these files by reading them.

    Of a patched file only the time is read, and its digest stands for the rows in each granule.
    Which of those granules really changed is quicker to find from the patch.
    """
    patched = {f.version: f for f in data_files if f.patch and f.patch.base in known}
    others = [data_file for data_file in data_files if data_file.version not in patched]
    counts = sums_by_file(runner, table, patched.values(), granule, hashes=False)
    return {
        version: {key: [rows, total, 0] for key, (rows, total) in sums.items()}
        for version, sums in sums_by_file(runner, table, others, granule).items()
    } | {
        version: {key: [rows, patched[version].digest, 1] for key, (rows, _) in sums.items()}
        for version, sums in counts.items()
    }


def _sums(tallies: Tallies) -> Sums:
    return {granule: (rows, total) for granule, (rows, total, _) in tallies.items()}
