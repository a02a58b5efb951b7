"""One table in the lake: its Delta log, and our records under `_segments/`.

Data files and the manifest are written first, and the commit that names them last, so a crash
leaves only unreferenced files, which `retention` removes.
"""

import json
import os
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from secrets import randbits
from urllib.parse import unquote

import pyarrow as pa
from deltalake import DeltaTable, Schema, TableFeatures
from deltalake import transaction as log
from deltalake.exceptions import CommitFailedError, DeltaError, TableNotFoundError

from seg_assets.core.errors import LoadError, StartOverError
from seg_assets.lake import codec
from seg_assets.lake.profile import delta_statistics
from seg_assets.lake.records import Columns, Manifest, Part
from seg_assets.lake.store import Entry, Store
from seg_assets.lake.writer import DATA, columns_of, new_path
from seg_assets.sql.types import TIMESTAMP, parse_type

APPLICATION = "seg-assets"
MANIFESTS = "_segments/manifests"
RETIRED = "_segments/retired"


@dataclass(frozen=True)
class Live:
    """What a Delta reader sees."""

    schema: pa.Schema
    paths: frozenset[str]


@dataclass(frozen=True)
class Published:
    manifest: Manifest
    manifest_path: str
    live: Live
    delta: DeltaTable


def schema_of(columns: Columns) -> pa.Schema:
    return pa.schema([(name, parse_type(kind)) for name, kind in columns])


def is_intact(part: Part, files: Mapping[str, Entry]) -> bool:
    return part.path is None or (part.path in files and files[part.path].size == part.size)


class LakeTable:
    def __init__(self, lake_uri: str, name: str) -> None:
        self.name = name
        self.uri = f"{lake_uri}/{name}"
        self.store = Store(self.uri)

    def live(self) -> Live | None:
        with self._explained():
            delta = self._open()
            return _live(delta) if delta else None

    def published(self) -> Published | None:
        with self._explained():
            if (delta := self._open()) is None:
                return None
            number, live = delta.transaction_version(APPLICATION), _live(delta)
        if number is None:
            raise LoadError(
                f"{self.uri} is a Delta table that seg-assets did not write, so it is left alone. "
                "Move it, or give this table another name."
            )
        path = f"{MANIFESTS}/{number}.json"
        try:
            manifest = codec.load_manifest(self.store.read(path) or b"")
        except codec.DAMAGE:
            raise LoadError(
                f"{self.uri}/{path} is missing or damaged. Restore it, or move the table's folder "
                "away to load it afresh."
            ) from None
        return Published(manifest, path, live, delta)

    def publish(self, manifest: Manifest, before: Published | None) -> tuple[Manifest, bool]:
        """Make these segments the table, unless it changed since `before`.

        Returns the manifest as stored, and whether that took a commit.
        """
        live = before.live.paths if before else frozenset()
        same_columns = before is not None and columns_of(before.live.schema) == manifest.columns
        if before and same_columns and live == manifest.paths:
            with self._explained():
                if (delta := self._open()) is None or delta.version() != before.delta.version():
                    raise self._overtaken()
            self.store.write(before.manifest_path, codec.dump_manifest(manifest))
            return manifest, False
        if not same_columns:
            # Only an overwrite changes columns in one step, and it cannot add what it removes.
            manifest = self._with_copies(manifest, live)
        files = self.store.list(DATA)
        for receipt in manifest.receipts:
            if not is_intact(receipt.part, files):
                raise StartOverError(
                    f"the file of segment {receipt.key} is gone or damaged. Run the table again."
                )

        number = time.time_ns() // 1_000_000 * 4096 + randbits(12)
        self.store.write(f"{MANIFESTS}/{number}.json", codec.dump_manifest(manifest))
        if before:
            leaving = sorted((live | before.manifest.paths) - manifest.paths)
            retired = json.dumps([before.manifest_path, *leaving]).encode()
            self.store.write(f"{RETIRED}/{number}.json", retired)
        with self._explained():
            self._commit(manifest, number, before, overwrite=not same_columns)
        return manifest, True

    def _commit(
        self, manifest: Manifest, number: int, before: Published | None, *, overwrite: bool
    ) -> None:
        now = time.time_ns() // 1_000_000
        live = before.live.paths if before else frozenset()
        arrow = schema_of(manifest.columns)
        schema = Schema.from_arrow(arrow)
        adds = [
            log.AddAction(part.path, part.size, {}, now, True, delta_statistics(part))
            for part in (receipt.part for receipt in manifest.receipts)
            if part.path and part.path not in live
        ]
        ours = log.CommitProperties(
            max_commit_retries=0, app_transactions=[log.Transaction(APPLICATION, number)]
        )
        if before is None:
            try:
                log.create_table_with_add_actions(
                    self._location, schema, adds, storage_options=_options(), commit_properties=ours
                )
            except DeltaError:
                if self._open():
                    raise self._overtaken() from None
                raise
            return
        delta = before.delta
        if TIMESTAMP in arrow.types and "timestampNtz" not in (
            delta.protocol().reader_features or ()
        ):
            delta.alter.add_feature(
                TableFeatures.TimestampWithoutTimezone,
                allow_protocol_versions_increase=True,
                commit_properties=log.CommitProperties(max_commit_retries=0),
            )
        leaving = () if overwrite else sorted(live - manifest.paths)
        delta.create_write_transaction(
            [*adds, *(log.RemoveAction(path, True, now) for path in leaving)],
            "overwrite" if overwrite else "append",
            schema,
            commit_properties=ours,
        )

    def _with_copies(self, manifest: Manifest, live: Collection[str]) -> Manifest:
        receipts = []
        for receipt in manifest.receipts:
            if receipt.part.path and receipt.part.path in live:
                self.store.copy(receipt.part.path, path := new_path())
                receipt = replace(receipt, part=replace(receipt.part, path=path))
            receipts.append(receipt)
        return replace(manifest, receipts=tuple(receipts))

    @property
    def _location(self) -> str:
        return Path(self.uri).as_uri() if self.store.is_local else self.uri

    def _open(self) -> DeltaTable | None:
        if self.store.is_local and not os.path.isdir(f"{self.uri}/_delta_log"):
            return None
        try:
            return DeltaTable(self._location, storage_options=_options())
        except TableNotFoundError:
            return None

    def _overtaken(self) -> StartOverError:
        return StartOverError(f"another run published {self.name} first. Run it again.")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            with self.store.explained():
                yield
        except CommitFailedError:
            raise self._overtaken() from None
        except DeltaError as error:
            raise LoadError(f"cannot use the Delta table at {self.uri}: {error}") from None


def _options() -> dict[str, str]:
    plain = os.environ.get("AWS_ENDPOINT_URL", "").startswith("http://")
    return {"allow_http": "true"} if plain else {}


def _live(delta: DeltaTable) -> Live:
    paths = pa.chunked_array(delta.get_add_actions().column("path")).to_pylist()
    fields = pa.schema(delta.schema().to_arrow())
    return Live(pa.schema([(f.name, f.type) for f in fields]), frozenset(map(unquote, paths)))
