"""The lake's copies of the manifests that a destination was given, or is owed.

One is written before its merge and the others are removed after it, so whichever version the
destination names is there. A perimeter is noted as owed before the destination is even reached.
"""

from contextlib import suppress

from xxhash import xxh3_64_hexdigest, xxh3_128_hexdigest

from seg_assets.core.errors import LoadError
from seg_assets.lake import codec
from seg_assets.lake.records import Manifest
from seg_assets.lake.table import LakeTable

_FOLDER = "_segments/delivered"


def version_of(manifest: Manifest) -> str:
    segments = [(receipt.key, receipt.part.version) for receipt in manifest.receipts]
    return xxh3_128_hexdigest(repr((manifest.columns, manifest.perimeter, segments)).encode())


def remember(table: LakeTable, manifest: Manifest, owed_to: tuple[str, str] | None = None) -> None:
    path = f"{_FOLDER}/{version_of(manifest)}.{_ending(owed_to)}"
    table.store.write(path, codec.dump_manifest(manifest))


class Versions:
    """Those that are there now, the oldest first."""

    def __init__(self, table: LakeTable) -> None:
        self._store = table.store
        listed, found = table.store.list(_FOLDER), {}
        self._paths = sorted(listed, key=lambda path: listed[path].modified)
        for path in self._paths:
            with suppress(*codec.DAMAGE):
                found[path] = codec.load_manifest(table.store.read(path) or b"")
        self._manifests = dict(sorted(found.items(), key=lambda item: item[1].checked_at))

    def recall(self, version: str | None) -> Manifest | None:
        return self._manifests.get(f"{_FOLDER}/{version}.{_ending(None)}")

    def tried(self, owed_to: tuple[str, str] | None = None) -> list[Manifest]:
        """That of our last merge and those that failed since, or else the ones that are owed."""
        ending = _ending(owed_to)
        return [m for path, m in self._manifests.items() if path.partition(".")[2] == ending]

    def forget_all_but(self, version: str) -> None:
        with suppress(LoadError):  # the next merge removes them
            for path in self._paths:
                if path != f"{_FOLDER}/{version}.{_ending(None)}":
                    self._store.delete(path)


def _ending(destination: tuple[str, str] | None) -> str:
    owed = f"{xxh3_64_hexdigest(' '.join(destination).encode())}." if destination else ""
    return f"{owed}json"
