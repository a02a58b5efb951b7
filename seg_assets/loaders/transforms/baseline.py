"""The baseline: the inputs from which a transform's published partitions were computed.

The manifest keeps it, so that the next run can compare those inputs' files with today's. It holds
no file back from retention.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from seg_assets.core.plan import Segment
from seg_assets.core.slices import Whole
from seg_assets.lake.records import Columns, DataFile, Manifest, SegmentRecord


@dataclass(frozen=True)
class Baseline:
    """What a published transform was computed from."""

    shape: str
    """A hash of the SQL and of how it was partitioned."""
    inputs: Mapping[str, Manifest]
    """Once it has been stored, these have only their columns, segment keys and data files."""

    def dump(self) -> dict[str, Any]:
        inputs = {table: _dump_input(manifest) for table, manifest in self.inputs.items()}
        return {"shape": self.shape, "inputs": inputs}

    @classmethod
    def of(cls, transform: Manifest) -> Self | None:
        """The baseline of a published transform. None if it was stored without one."""
        if not (stored := transform.memo.get("baseline")):
            return None
        inputs = {table: _load_input(entry, transform) for table, entry in stored["inputs"].items()}
        return cls(stored["shape"], inputs)


def _dump_input(manifest: Manifest) -> dict[str, Any]:
    schemas: dict[Columns, int] = {manifest.columns: 0}
    segments = []
    for record in manifest.records:
        file = record.data_file
        schema = schemas.setdefault(file.columns, len(schemas))
        segments.append([record.key, schema, file.rows, f"{file.digest:x}", file.path, file.size])
    return {"schemas": list(schemas), "segments": segments}


def _load_input(stored: Mapping[str, Any], transform: Manifest) -> Manifest:
    schemas = [tuple((name, kind) for name, kind in columns) for columns in stored["schemas"]]
    records = tuple(
        SegmentRecord(
            Segment(key, Whole()),
            DataFile(schemas[schema], rows, int(digest, 16), path, size),
            transform.checked_at,
        )
        for key, schema, rows, digest, path, size in stored["segments"]
    )
    return Manifest(schemas[0], records, transform.checked_at, layout="")
