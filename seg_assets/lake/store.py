"""The files under one folder of the lake, on this machine or in a bucket."""

import errno
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar
from uuid import uuid4

import pyarrow as pa
from pyarrow import fs

from seg_assets.core.errors import LoadError

_CALLS_AT_ONCE = 8
_FEW_FILES = 3

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class FileInfo:
    """A file's size in bytes, and when it was last written."""

    size: int
    modified: float


class Store(ABC):
    """A folder of the lake. Paths are relative to it, and it can be pickled for a worker."""

    uri: str
    is_local: bool

    @property
    @abstractmethod
    def delta_uri(self) -> str:
        """The folder's URI for delta-rs."""

    @abstractmethod
    def delta_options(self) -> dict[str, str]:
        """The `storage_options` for delta-rs. They change when temporary keys are renewed."""

    @abstractmethod
    def locate(self, path: str) -> str:
        """A file's full name, by which DuckDB knows it."""

    @abstractmethod
    def list(self, folder: str) -> dict[str, FileInfo]:
        """The files directly in a folder, by path. A folder that is missing has none."""

    @abstractmethod
    def folders(self, folder: str) -> Collection[str]:
        """The paths of the folders directly in a folder."""

    @abstractmethod
    def entry(self, path: str) -> FileInfo | None:
        """A file's size and time, or None if it is missing."""

    @abstractmethod
    def read(self, path: str) -> bytes | None:
        """A file's content, or None if it is missing."""

    @abstractmethod
    def write(self, path: str, data: bytes) -> None:
        """Replace a file. Readers see the old content or the new, even after a power cut."""

    @abstractmethod
    def open(self, path: str) -> pa.NativeFile:
        """Open a file for reading. Use it within `explained`."""

    @abstractmethod
    def create(self, path: str) -> pa.NativeFile:
        """Open a new file for writing. Use it within `explained`."""

    @abstractmethod
    def sync(self, paths: Collection[str]) -> None:
        """Make created or copied files outlast a power cut."""

    @abstractmethod
    def copy(self, path: str, to: str, size: int) -> None: ...

    @abstractmethod
    def delete(self, path: str) -> None:
        """Remove a file, if it is there."""

    @abstractmethod
    def each(self, action: Callable[[str], T], paths: Collection[str]) -> dict[str, T]:
        """Apply an action to each path, and return the results by path. An error ends the rest."""

    @abstractmethod
    def explained(self) -> AbstractContextManager[None]:
        """Turn an `OSError` into a message for the user, which is transient if a retry may help."""


@dataclass(frozen=True)
class LocalStore(Store):
    """A folder of the lake on this machine."""

    uri: str
    is_local = True

    @property
    def delta_uri(self) -> str:
        return Path(self.uri).as_uri()

    def delta_options(self) -> dict[str, str]:
        return {"fsync": "true"}

    def locate(self, path: str) -> str:
        return f"{self.uri}/{path}"

    def list(self, folder: str) -> dict[str, FileInfo]:
        selector = fs.FileSelector(self.locate(folder), allow_not_found=True)
        with self.explained():
            entries = fs.LocalFileSystem().get_file_info(selector)
        return {
            f"{folder}/{info.base_name}".lstrip("/"): FileInfo(info.size, info.mtime_ns / 1e9)
            for info in entries
            if info.is_file
        }

    def folders(self, folder: str) -> Collection[str]:
        with self.explained(), suppress(FileNotFoundError, NotADirectoryError):
            with os.scandir(self.locate(folder)) as entries:
                names = [entry.name for entry in entries if entry.is_dir()]
            return [f"{folder}/{name}".lstrip("/") for name in names]
        return []

    def entry(self, path: str) -> FileInfo | None:
        with self.explained():
            info = fs.LocalFileSystem().get_file_info(self.locate(path))
        return FileInfo(info.size, info.mtime_ns / 1e9) if info.is_file else None

    def read(self, path: str) -> bytes | None:
        with self.explained(), suppress(FileNotFoundError), self.open(path) as file:
            return bytes(file.read())
        return None

    def write(self, path: str, data: bytes) -> None:
        draft, target = f"{path}.{uuid4().hex}.draft", self.locate(path)
        with self.explained():
            is_new = not os.path.exists(target)
            if is_new and not data:  # such as a lease, which matters only while the machine is up
                self.create(path).close()
                return
            with self.create(draft) as file:
                file.write(data)
            if data:
                _fsync(self.locate(draft))
            os.replace(self.locate(draft), target)
            if is_new:
                self._sync_folders([path])
            elif data:  # the folders above were synced when it was new
                _fsync(os.path.dirname(target))

    def open(self, path: str) -> pa.NativeFile:
        return fs.LocalFileSystem().open_input_file(self.locate(path))

    def create(self, path: str) -> pa.NativeFile:
        if not os.path.isdir(folder := os.path.dirname(self.locate(path))):
            os.makedirs(folder, exist_ok=True)
        return fs.LocalFileSystem().open_output_stream(self.locate(path), compression=None)

    def sync(self, paths: Collection[str]) -> None:
        if not paths:
            return
        with self.explained():
            if len(paths) <= _FEW_FILES:
                for path in paths:
                    _fsync(self.locate(path))
            else:  # side by side, so that the file system can put many in one journal commit
                with ThreadPoolExecutor(_CALLS_AT_ONCE) as threads:
                    list(threads.map(_fsync, map(self.locate, paths)))
            self._sync_folders(paths)

    def _sync_folders(self, paths: Collection[str]) -> None:
        """Sync every folder between these files and the lake, since any of them may be new."""
        folders = {path[:at] for path in paths for at, char in enumerate(path) if char == "/"}
        for folder in (*folders, ".", ".."):
            _fsync(self.locate(folder))

    def copy(self, path: str, to: str, size: int) -> None:
        with self.explained():
            fs.LocalFileSystem().copy_file(self.locate(path), self.locate(to))

    def delete(self, path: str) -> None:
        with self.explained(), suppress(FileNotFoundError):
            fs.LocalFileSystem().delete_file(self.locate(path))

    def each(self, action: Callable[[str], T], paths: Collection[str]) -> dict[str, T]:
        return {path: action(path) for path in paths}

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise LoadError(
                f"cannot use the lake at {self.uri}: {error}. Check its permissions and free space."
            ) from None


def _fsync(path: str) -> None:
    # Whoever needs a file finds out that it is gone, and some mounts cannot sync a folder.
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.EINVAL):
            raise
