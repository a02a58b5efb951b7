"""The object-store client, through which the lake and source files reach a bucket.

Only this module imports obstore, and only at the first request. Every failure is an `OSError`,
which callers explain in their own terms: a `ConnectionError` if a request failed.
"""

import io
import re
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from seg_assets.core.s3 import S3Access
from seg_assets.net.s3_options import S3SettingsError, s3_options

if TYPE_CHECKING:
    from obstore import ObjectMeta
    from obstore.store import S3Credential, S3Store

_RETRIES = 3
_BLOCK_BYTES = 2**20
_BLOCKS_KEPT = 16
_PARTS_AT_ONCE = 4
_LARGEST_COPY_BYTES = 5 * 10**9
_COPY_BLOCK_BYTES = 16 * 2**20


@dataclass(frozen=True, slots=True)
class ObjectInfo:
    """An object as a listing shows it."""

    key: str
    size: int
    modified: float
    etag: str


@dataclass(frozen=True)
class ObjectStore:
    """The objects of one S3 bucket. It can be pickled, and connects when it is used."""

    bucket: str
    access: S3Access = field(repr=False)
    timeout: float
    """How many seconds the server may stay silent, on each try of a request."""

    def list(self, prefix: str, *, recursive: bool) -> list[ObjectInfo]:
        """The objects under a prefix, which is empty or ends in a slash.

        The client drops the slash from a folder's marker, so a marker below the prefix looks like
        an empty object in a recursive listing.
        """
        with _as_os_error():
            if recursive:
                objects = self._client.list(prefix or None).collect()
            else:
                objects = self._client.list_with_delimiter(prefix or None)["objects"]
        return [_info(meta) for meta in objects if meta["path"].startswith(prefix) and meta["path"]]

    def folders(self, prefix: str) -> tuple[str, ...]:
        """The folders directly under a prefix, without a slash at their end."""
        with _as_os_error():
            return tuple(self._client.list_with_delimiter(prefix or None)["common_prefixes"])

    def head(self, key: str) -> ObjectInfo | None:
        try:
            with _as_os_error():
                return _info(self._client.head(key))
        except FileNotFoundError:
            return None

    def read(self, key: str) -> bytes:
        with _as_os_error():
            return bytes(self._client.get(key).bytes())

    def read_range(self, key: str, start: int, stop: int) -> memoryview:
        with _as_os_error():
            return memoryview(self._client.get_range(key, start=start, end=stop))

    def stream(
        self, key: str, start: int, stop: int, etag: str, block_bytes: int
    ) -> Generator[bytes, None, None]:
        """Read a range in one request, which fails unless the object still has this ETag."""
        with _as_os_error():
            response = self._client.get(key, options={"range": (start, stop), "if_match": etag})
            yield from map(bytes, response.stream(block_bytes))

    def open(
        self, key: str, size: int | None = None, *, read_ahead: bool = False
    ) -> "ObjectReader":
        if size is None:
            with _as_os_error():
                size = self._client.head(key)["size"]
        return ObjectReader(self, key, size, read_ahead=read_ahead)

    def create(self, key: str) -> "ObjectWriter":
        from obstore import open_writer

        with _as_os_error():
            return ObjectWriter(open_writer(self._client, key, max_concurrency=_PARTS_AT_ONCE))

    def write(self, key: str, data: bytes) -> None:
        with _as_os_error():
            self._client.put(key, data, use_multipart=False)

    def copy(self, key: str, to: str, size: int) -> None:
        """Have the server copy an object. One that is too large for that passes through here."""
        with _as_os_error():
            if size <= _LARGEST_COPY_BYTES:
                self._client.copy(key, to)
                return
            copy = self.create(to)
            for block in self._client.get(key).stream(_COPY_BLOCK_BYTES):
                copy.write(block)
            copy.close()

    def delete(self, key: str) -> None:
        with _as_os_error():
            self._client.delete(key)

    @property
    def _client(self) -> "S3Store":
        return _connect(self)


class ObjectReader(io.RawIOBase):
    """An object as a seekable file, of which each read is one request.

    With `read_ahead`, small reads share the last few blocks instead. Arrow reads the columns of a
    Parquet file one at a time and in any order, so a wide table would wait for each.
    """

    def __init__(self, objects: ObjectStore, key: str, size: int, *, read_ahead: bool) -> None:
        self._objects, self._key, self.size = objects, key, size
        self._read_ahead = read_ahead
        self._blocks: dict[int, memoryview] = {}
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self.size}
        self._position = origins[whence] + offset
        return self._position

    def read(self, size: int = -1) -> bytes:
        start = self._position
        stop = self.size if size < 0 else min(start + size, self.size)
        if start >= stop:
            return b""
        if self._read_ahead and stop - start < _BLOCK_BYTES:
            edges = range(start - start % _BLOCK_BYTES, stop, _BLOCK_BYTES)
            data = b"".join(self._block(at)[max(start - at, 0) : stop - at] for at in edges)
        else:
            data = bytes(self._objects.read_range(self._key, start, stop))
        self._position += len(data)
        return data

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def _block(self, start: int) -> memoryview:
        if start not in self._blocks:
            if len(self._blocks) == _BLOCKS_KEPT:
                del self._blocks[next(iter(self._blocks))]
            stop = min(start + _BLOCK_BYTES, self.size)
            self._blocks[start] = self._objects.read_range(self._key, start, stop)
        return self._blocks[start]


class ObjectWriter:
    """A new object, which appears when it is closed, and never if it is only dropped.

    A small one takes one request, and a large one is uploaded in parts.
    """

    def __init__(self, upload: Any) -> None:
        self._upload = upload
        self.closed = False

    def write(self, data: Any) -> None:
        if self.closed:
            raise OSError("the upload has ended")
        try:
            with _as_os_error():
                self._upload.write(bytes(data))
        except BaseException:
            self.closed = True  # so that `close` does not complete an object that lacks a part
            raise

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            with _as_os_error():
                self._upload.close()


def http_status(error: OSError) -> int | None:
    """The status that the server answered with, which obstore and delta-rs give only as text."""
    match = re.search(r"status code: (\d{3})", str(error))
    return int(match[1]) if match else None


@cache
def _connect(objects: ObjectStore) -> "S3Store":
    from obstore.store import S3Store

    options = s3_options(objects.access, objects.bucket)

    def credentials() -> "S3Credential":
        assert options.credentials
        keys = options.credentials()
        return {
            "access_key_id": keys.access_key,
            "secret_access_key": keys.secret_key,
            "token": keys.token,
            # botocore renews a role's keys at least ten minutes before they expire.
            "expires_at": datetime.now(UTC) + timedelta(minutes=9),
        }

    transport: Any = options.transport | {
        "connect_timeout": timedelta(seconds=min(objects.timeout, 15)),
        "read_timeout": timedelta(seconds=objects.timeout),
        "timeout": timedelta(days=30),  # a large file may take any time, as long as bytes arrive
    }
    if options.authorities_file:
        try:
            transport["root_certificate"] = Path(options.authorities_file).read_bytes()
        except OSError as error:
            raise S3SettingsError(f"cannot read the trusted certificates: {error}") from None
    # Not every provider can delete in bulk.
    service: Any = options.service | {"aws_disable_bulk_delete": "true"}
    return S3Store(
        objects.bucket,
        config=service,
        client_options=transport,
        retry_config={"max_retries": _RETRIES},
        # Even for fixed keys, to which the client would add a session token of the process.
        credential_provider=credentials if options.credentials else None,
    )


def _info(meta: "ObjectMeta") -> ObjectInfo:
    modified = meta["last_modified"].timestamp()
    return ObjectInfo(meta["path"], meta["size"], modified, meta["e_tag"] or "")


@contextmanager
def _as_os_error() -> Iterator[None]:
    from obstore.exceptions import BaseError, InvalidPathError

    try:
        yield
    except S3SettingsError:
        raise
    except (InvalidPathError, ValueError) as error:
        message = _summary(error)
        if "path" in message:
            message += ". A key cannot have // or a control character in it, or . or .. as a folder"
        raise S3SettingsError(message) from None
    except (BaseError, OSError) as error:
        is_missing = isinstance(error, FileNotFoundError) and "NoSuchBucket" not in str(error)
        raise (FileNotFoundError if is_missing else ConnectionError)(_summary(error)) from None


def _summary(error: Exception) -> str:
    """The client's message, with the server's code and text in place of its XML."""
    message, _, details = str(error).partition("\n\nDebug source:")
    start = re.split(r"<\?xml|<Error>", message)[0].strip(": \n")
    reasons = re.findall(r"<(?:Code|Message)>([^<]+)", message)
    # Why a connection failed is only in the details.
    causes = re.findall(r"TimedOut|ConnectionRefused|InvalidCertificate|dns error", details)
    return ": ".join([start, *reasons, *causes[:1]]).rstrip(".")
