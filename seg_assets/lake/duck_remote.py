"""Let DuckDB read a lake's files in a bucket through our client, with no extension."""

import threading
from datetime import UTC, datetime
from typing import Any

import duckdb
from fsspec import AbstractFileSystem

from seg_assets.lake.remote_store import PROTOCOL, RemoteStore
from seg_assets.lake.store import Store
from seg_assets.net.object_store import ObjectReader, ObjectStore

_registering = threading.Lock()


def register(connection: duckdb.DuckDBPyConnection, store: Store) -> None:
    """Make the lake's bucket readable for a connection and all its cursors."""
    assert isinstance(store, RemoteStore)
    with _registering:
        if not connection.filesystem_is_registered(PROTOCOL):
            connection.register_filesystem(_DataFiles(store.objects))


class _DataFiles(AbstractFileSystem):  # type: ignore[misc]
    """The part of fsspec that DuckDB calls. Data files never change, which saves requests."""

    protocol = PROTOCOL
    cachable = False

    def __init__(self, objects: ObjectStore) -> None:
        super().__init__()
        self._objects = objects
        self._sizes: dict[str, int] = {}

    def open(self, path: str, mode: str = "rb", **_: Any) -> ObjectReader:
        key = self._strip_protocol(path)
        file = self._objects.open(key, self._sizes.get(key))
        self._sizes[key] = file.size
        return file

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        return {"name": path, "size": self.open(path).size, "type": "file"}

    def glob(self, path: str, **_: Any) -> list[str]:
        return [path]

    def modified(self, path: str) -> datetime:
        return datetime.fromtimestamp(0, UTC)
