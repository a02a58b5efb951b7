"""The Delta table as its readers see it, and what other tools have changed in it.

The table's present state is compared, and not its commits. So a change is noticed however old it
is, and a commit that changes nothing for readers, such as a VACUUM, does not count.
"""

from dataclasses import dataclass
from urllib.parse import unquote

import pyarrow as pa
from deltalake import DeltaTable

from seg_assets.core.errors import LoadError

# Whoever opens the table reads each commit since the last checkpoint, and up to three times.
# `retention` cleans the log, since Delta would after 30 days whatever `retention_days` is.
PROPERTIES = {"delta.checkpointInterval": "10", "delta.enableExpiredLogCleanup": "false"}

# Writer version 2 implies the first two, and they do nothing without a property or an invariant.
_OUR_FEATURES = {"appendOnly", "invariants", "timestampNtz"}
_FEATURE_OF_WRITER_VERSION = {
    3: "checkConstraints",
    4: "changeDataFeed",
    5: "columnMapping",
    6: "identityColumns",
}
# Nothing is left of these once the table's definition and all its files have been replaced.
_REMOVABLE_FEATURES = {
    *_FEATURE_OF_WRITER_VERSION.values(),
    *("deletionVectors", "generatedColumns", "variantType"),
}
_FEATURES_THAT_HIDE_ROWS = {"deletionVectors", "columnMapping"}

REORDERED = "seg-assets.reordered"
"""A key in the first column's metadata. Without it, delta-rs would not store a new order."""


@dataclass(frozen=True)
class Live:
    """The current version of a Delta table: its columns, its data files and its definition."""

    schema: pa.Schema
    paths: frozenset[str]
    foreign_definition: tuple[str, ...]
    """Each feature, property, constraint or partitioning that another tool set, in words."""
    partition_columns: tuple[str, ...]
    files_are_plain: bool
    """Whether reading the files as Parquet gives the table's rows."""


def live_version(delta: DeltaTable, uri: str) -> Live:
    """Describe a Delta table. One with a feature that our commits could corrupt is refused."""
    protocol, metadata = delta.protocol(), delta.metadata()
    features = {*(protocol.reader_features or ()), *(protocol.writer_features or ())}
    if implied := _FEATURE_OF_WRITER_VERSION.get(protocol.min_writer_version):
        features.add(implied)
    if protocol.min_reader_version == 2:
        features.add("columnMapping")
    features -= _OUR_FEATURES
    if unknown := sorted(features - _REMOVABLE_FEATURES):
        raise LoadError(
            f"another tool turned on the Delta feature {unknown[0]} in {uri}, which seg-assets "
            "cannot write. Drop the feature with that tool, or restore an earlier version of the "
            "table with its protocol."
        )
    properties = metadata.configuration
    names = sorted({*properties, *PROPERTIES})
    foreign = [f"partitioned it by {column}" for column in metadata.partition_columns]
    foreign += [f"turned on the feature {feature}" for feature in sorted(features)]
    foreign += [f"set the property {n}" for n in names if properties.get(n) != PROPERTIES.get(n)]
    altered = (
        f for f in delta.schema().fields if f.metadata.keys() - {REORDERED} or not f.nullable
    )
    foreign += [f"altered the column {field.name}" for field in altered]
    paths = pa.chunked_array(delta.get_add_actions().column("path")).to_pylist()
    return Live(
        pa.schema([(field.name, field.type) for field in pa.schema(delta.schema().to_arrow())]),
        frozenset(map(unquote, paths)),
        tuple(foreign),
        tuple(metadata.partition_columns),
        not (metadata.partition_columns or features & _FEATURES_THAT_HIDE_ROWS),
    )


def rows_by_statistics(delta: DeltaTable) -> int | None:
    """The table's row count by its log. None if a file has no count, or rows may be hidden."""
    counts = pa.chunked_array(delta.get_add_actions().column("num_records")).to_pylist()
    hides_rows = "deletionVectors" in (delta.protocol().reader_features or ())
    return None if hides_rows or None in counts else sum(counts)
