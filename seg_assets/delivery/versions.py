"""The lake's copies of the manifests that were delivered to a target, or still have to be.

A copy is written before its merge and the others are removed after it, so whichever version the
ledger names is there. A copy with a perimeter is marked as undelivered, by a hash of the
destination in its file name, until its merge has succeeded. The file names and both hashes are part
of the stored format.
"""

from contextlib import suppress

from xxhash import xxh3_64_hexdigest, xxh3_128_hexdigest

from seg_assets.core.errors import LoadError
from seg_assets.lake import codec
from seg_assets.lake.records import Manifest
from seg_assets.lake.table import DELIVERED, LakeTable

DestinationName = tuple[str, str]
"""The connection and the table."""


def version_of(manifest: Manifest) -> str:
    """The hash by which the ledger and the copy's file name identify a manifest."""
    segments = [(record.key, record.data_file.version) for record in manifest.records]
    return xxh3_128_hexdigest(repr((manifest.columns, manifest.perimeter, segments)).encode())


def may_be_missed(manifest: Manifest) -> bool:
    """Whether a later run may have another perimeter, and so not make up for a failed merge."""
    return manifest.border is not None or not manifest.accumulates


def store_before_merge(table: LakeTable, manifest: Manifest, destination: DestinationName) -> None:
    """Store a copy of the manifest that is about to be merged."""
    ending = _ending(destination if may_be_missed(manifest) else None)
    table.store.write(f"{DELIVERED}/{version_of(manifest)}.{ending}", codec.dump_manifest(manifest))


class Versions:
    """The copies of a table's manifests that the lake has now, the oldest first."""

    def __init__(self, table: LakeTable) -> None:
        self._store = table.store
        listed = table.store.list(DELIVERED)
        manifests = {}
        self._paths = sorted(listed, key=lambda path: listed[path].modified)
        for path in self._paths:
            with suppress(*codec.DAMAGE):
                manifests[path] = codec.load_manifest(table.store.read(path) or b"")
        self._manifests = dict(sorted(manifests.items(), key=lambda item: item[1].checked_at))

    def find(self, version: str | None) -> Manifest | None:
        """The manifest of this version, even if a run ended before it took the mark off."""
        copies = (
            m for path, m in self._manifests.items() if path.startswith(f"{DELIVERED}/{version}.")
        )
        return next(copies, None)

    def delivered(self, version: str | None) -> list[Manifest]:
        """The manifests whose rows a target may hold, if its ledger names this version.

        The first is that of this lake's last merge. If another project has merged since, the rest
        are those of later attempts that have no mark.
        """
        if manifest := self.find(version):
            return [manifest]
        # If another project merged last, what we brought before that is still there.
        return self._with_ending(_ending(None)) if version else []

    def undelivered(self, destination: DestinationName) -> list[Manifest]:
        """The manifests that are still marked as not delivered to this destination."""
        return self._with_ending(_ending(destination))

    def _with_ending(self, ending: str) -> list[Manifest]:
        return [m for path, m in self._manifests.items() if path.partition(".")[2] == ending]

    @property
    def data_files(self) -> set[str]:
        """The paths of the data files that the copies name, which retention has to spare."""
        return {path for manifest in self._manifests.values() for path in manifest.paths}

    def keep_only(self, merged: Manifest) -> None:
        """Mark a manifest as delivered, and delete the other copies."""
        merged_path = f"{DELIVERED}/{version_of(merged)}.{_ending(None)}"
        with suppress(LoadError):  # the next merge makes up for it
            if may_be_missed(merged):
                self._store.write(merged_path, codec.dump_manifest(merged))
            for path in set(self._paths) - {merged_path}:
                self._store.delete(path)


def _ending(destination: DestinationName | None) -> str:
    """The end of a copy's file name, with the mark if it is undelivered to this destination."""
    mark = f"{xxh3_64_hexdigest(' '.join(destination).encode())}." if destination else ""
    return f"{mark}json"
