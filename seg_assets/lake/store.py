"""Files under one folder, on this machine or on S3."""

import errno
import os
import shutil
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import PurePosixPath
from typing import TypeVar
from uuid import uuid4

import pyarrow as pa
from pyarrow import fs

from seg_assets.core.errors import ConfigError, LoadError, TransientError

_REFUSALS = ("ACCESS_DENIED", "SIGNATURE_DOES_NOT_MATCH", "INVALID_ACCESS_KEY", "NO_SUCH_BUCKET")
_REQUESTS_AT_ONCE = 8
_LARGEST_S3_COPY = 5 * 10**9
_COPY_BUFFER_BYTES = 16 * 2**20

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class FileInfo:
    size: int
    modified: float


@dataclass(frozen=True)
class Store:
    uri: str

    def __post_init__(self) -> None:
        if not (self.is_local or self.uri.startswith("s3://")):
            raise ConfigError("`lake` is a folder or s3://bucket/prefix. Correct it.")

    @property
    def is_local(self) -> bool:
        return "://" not in self.uri

    @property
    def system(self) -> fs.FileSystem:
        if self.is_local:
            return fs.LocalFileSystem()
        # Only what is set here tells one client from another; the rest is AWS's usual chain.
        names = ("AWS_ENDPOINT_URL", "AWS_REGION", "AWS_ACCESS_KEY_ID")
        return _s3(*(os.environ.get(name) for name in names), timeout())

    def locate(self, path: str) -> str:
        """As `system` knows it."""
        return f"{self.uri.removeprefix('s3://')}/{path}"

    def list(self, folder: str) -> dict[str, FileInfo]:
        with self.explained():
            found = self.system.get_file_info(
                fs.FileSelector(self.locate(folder), allow_not_found=True)
            )
        return {
            f"{folder}/{info.base_name}".lstrip("/"): FileInfo(info.size, info.mtime_ns / 1e9)
            for info in found
            if info.is_file
        }

    def entry(self, path: str) -> FileInfo | None:
        with self.explained():
            info = self.system.get_file_info(self.locate(path))
        return FileInfo(info.size, info.mtime_ns / 1e9) if info.is_file else None

    def read(self, path: str) -> bytes | None:
        with (
            self.explained(),
            suppress(FileNotFoundError),
            # Not as a stream, which on S3 takes a request for each 256 KiB.
            self.system.open_input_file(self.locate(path)) as file,
        ):
            return bytes(file.read())
        return None

    def write(self, path: str, data: bytes) -> None:
        """Readers see the earlier content or this, and never a part, even after a power cut."""
        draft = f"{path}.{uuid4().hex}.draft" if self.is_local else path
        with self.explained():
            with self.create(draft) as file:
                file.write(data)
            if self.is_local:
                if data:  # an empty file, such as a lease, matters only while the machine is up
                    _fsync(self.locate(draft))
                os.replace(self.locate(draft), self.locate(path))
                if data:
                    self._sync_folders([path])

    def sync(self, paths: Collection[str]) -> None:
        """Make these files outlast a power cut. On S3 they do once they are written."""
        if not (self.is_local and paths):
            return
        with self.explained():
            # Side by side, so that the file system can put many in one journal commit.
            with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
                list(threads.map(_fsync, map(self.locate, paths)))
            self._sync_folders(paths)

    def _sync_folders(self, paths: Collection[str]) -> None:
        """With those above them up to the lake, since any of them may be new."""
        folders = {str(folder) for path in paths for folder in PurePosixPath(path).parents}
        for folder in (*folders, ".."):
            _fsync(self.locate(folder))

    def create(self, path: str) -> pa.NativeFile:
        if self.is_local:
            os.makedirs(os.path.dirname(self.locate(path)), exist_ok=True)
        return self.system.open_output_stream(self.locate(path), compression=None)

    def copy(self, path: str, to: str, size: int) -> None:
        with self.explained():
            if self.is_local or size <= _LARGEST_S3_COPY:
                self.system.copy_file(self.locate(path), self.locate(to))
                return
            with self.system.open_input_file(self.locate(path)) as file, self.create(to) as copy:
                shutil.copyfileobj(file, copy, _COPY_BUFFER_BYTES)

    def delete(self, path: str) -> None:
        with self.explained(), suppress(FileNotFoundError):
            self.system.delete_file(self.locate(path))

    def each(self, action: Callable[[str], T], paths: Collection[str]) -> dict[str, T]:
        """On S3 several at once, since a request mostly waits. An error ends the rest."""
        if self.is_local or len(paths) < 2:
            return {path: action(path) for path in paths}
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
            return dict(zip(paths, threads.map(action, paths), strict=True))

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            lasting = self.is_local or any(refusal in str(error) for refusal in _REFUSALS)
            what = "permissions and free space" if self.is_local else "bucket and AWS's settings"
            raise (LoadError if lasting else TransientError)(
                f"cannot use the lake at {self.uri}: {error}. Check its {what}."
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


def timeout() -> float:
    """How long S3 may stay silent on a request."""
    text = os.environ.get("SEG_ASSETS_LAKE_TIMEOUT") or "30"
    with suppress(ValueError):
        if 1 <= float(text) <= 3600:
            return float(text)
    raise ConfigError(f"SEG_ASSETS_LAKE_TIMEOUT is {text}. Set it to 1 to 3600 seconds.")


@cache
def _s3(
    endpoint: str | None, region: str | None, _key: str | None, seconds: float
) -> fs.FileSystem:
    # Delayed, a small file takes one request, and not the three of an upload in parts.
    return fs.S3FileSystem(
        endpoint_override=endpoint, region=region, allow_delayed_open=True, request_timeout=seconds
    )
