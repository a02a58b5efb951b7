"""What SFTP and FTP share: a login, and connections that are used again and again."""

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
                _hang_up(connection)
                raise
            with _lock:
                _idle.setdefault(self, []).append(connection)

    def close(self) -> None:
        with _lock:
            spare = _idle.pop(self, [])
        for connection in spare:
            _hang_up(connection)


def _hang_up(connection: Any) -> None:
    with suppress(Exception):  # it may be lost already
        connection.close()
