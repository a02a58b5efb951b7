"""What SFTP and FTP folders share: a login, and a pool of connections."""

import threading
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from seg_assets.sources.files.folders.base import Folder

TIMEOUT_SECONDS = 60

_idle: dict["ServerFolder", list[Any]] = {}
_lock = threading.Lock()


@dataclass(frozen=True)
class ServerFolder(Folder):
    """A folder on a server that needs a login. Equal folders share their idle connections."""

    scheme: str
    host: str
    port: int | None
    user: str | None
    password: str | None = field(repr=False)
    root: str
    known_hosts: str | None = None
    private_key: str | None = None

    @abstractmethod
    def _connect(self) -> Any: ...

    @abstractmethod
    def _explained(self) -> AbstractContextManager[None]: ...

    def _path(self, name: str) -> str:
        return f"{self.root.rstrip('/')}/{name}"

    @property
    def _where(self) -> str:
        return f"{self.scheme}://{self.host}{f':{self.port}' if self.port else ''}{self.root}"

    @contextmanager
    def _connection(self) -> Iterator[Any]:
        with self._explained():
            with _lock:
                spare = _idle.setdefault(self, [])
                connection = spare.pop() if spare else None
            connection = connection or self._connect()
            try:
                yield connection
            except BaseException:
                _disconnect(connection)
                raise
            with _lock:
                _idle.setdefault(self, []).append(connection)

    def close(self) -> None:
        with _lock:
            spare = _idle.pop(self, [])
        for connection in spare:
            _disconnect(connection)


def _disconnect(connection: Any) -> None:
    with suppress(Exception):  # it may be lost already
        connection.close()
