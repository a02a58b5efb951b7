"""The lake's copies of the manifests that a destination was given, or is owed.

A copy is written before its merge and the others are removed after it, so whichever version the
destination names is there. One with a perimeter is marked as owed until its merge has succeeded.
"""

from contextlib import suppress

from xxhash import xxh3_64_hexdigest, xxh3_128_hexdigest

from seg_assets.core.errors import LoadError
from seg_assets.lake import codec
from seg_assets.lake.records import Manifest
from seg_assets.lake.table import LakeTable

_FOLDER = "_segments/delivered"

Destination = tuple[str, str]
"""The connection and the table."""


def version_of(manifest: Manifest) -> str:
    segments = [(record.key, record.data_file.version) for record in manifest.records]
    return xxh3_128_hexdigest(repr((manifest.columns, manifest.perimeter, segments)).encode())


def may_be_missed(manifest: Manifest) -> bool:
    """Whether a later run may have another perimeter."""
    return manifest.border is not None or not manifest.accumulates


def announce(table: LakeTable, manifest: Manifest, destination: Destination) -> None:
    ending = _ending(destination if may_be_missed(manifest) else None)
    table.store.write(f"{_FOLDER}/{version_of(manifest)}.{ending}", codec.dump_manifest(manifest))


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
        """A run may have ended between its merge and taking off the mark."""
        copies = (
            m for path, m in self._manifests.items() if path.startswith(f"{_FOLDER}/{version}.")
        )
        return next(copies, None)

    def given(self, version: str | None) -> list[Manifest]:
        """What a target that names this version has from us: first, that of our last merge."""
        if manifest := self.recall(version):
            return [manifest]
        # If another project merged last, what we brought before that is still there.
        return self.tried() if version else []

    def tried(self, owed_to: Destination | None = None) -> list[Manifest]:
        """That of our last merge and any later ones with no mark, or else those that are owed."""
        ending = _ending(owed_to)
        return [m for path, m in self._manifests.items() if path.partition(".")[2] == ending]

    @property
    def data_files(self) -> set[str]:
        return {path for manifest in self._manifests.values() for path in manifest.paths}

    def keep_only(self, merged: Manifest) -> None:
        own = f"{_FOLDER}/{version_of(merged)}.{_ending(None)}"
        with suppress(LoadError):  # the next merge makes up for it
            if may_be_missed(merged):
                self._store.write(own, codec.dump_manifest(merged))
            for path in set(self._paths) - {own}:
                self._store.delete(path)


def _ending(destination: Destination | None) -> str:
    owed = f"{xxh3_64_hexdigest(' '.join(destination).encode())}." if destination else ""
    return f"{owed}json"
