"""A folder on an SFTP server, whose host key has to be known."""

import logging
import stat
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import paramiko

from seg_assets.core.errors import ConfigError, LoadError, TransientError
from seg_assets.core.files import ListedFile
from seg_assets.sources.files.folders.base import BLOCK_BYTES, changed
from seg_assets.sources.files.folders.known_hosts import trust_known_hosts
from seg_assets.sources.files.folders.server import TIMEOUT_SECONDS, ServerFolder
from seg_assets.sources.files.options import bad_file

# Or else its thread prints the traceback of an error that we go on to explain.
logging.getLogger("paramiko").addHandler(logging.NullHandler())


@dataclass
class _Login:
    ssh: paramiko.SSHClient
    files: paramiko.SFTPClient

    def close(self) -> None:
        self.ssh.close()


class SftpFolder(ServerFolder):
    """A folder on an SFTP server, read with Paramiko."""

    def list(self, depth: int | None) -> list[ListedFile]:
        with self._connection() as login:
            return [*self._walk(login.files, "", depth)]

    def find(self, name: str) -> ListedFile | None:
        with self._connection() as login:
            return _find(login.files, name, self._path(name))

    def _blocks(self, file: ListedFile, start: int, stop: int) -> Generator[bytes, None, None]:
        with self._connection() as login:
            try:
                stream = login.files.open(self._path(file.name), "rb")
            except FileNotFoundError:
                raise changed(file) from None
            except PermissionError:
                raise bad_file(
                    file.name, None, "reading it is not allowed. Change its permissions."
                ) from None
            with stream:
                for at in range(start, stop, BLOCK_BYTES):
                    yield from stream.readv([(at, min(BLOCK_BYTES, stop - at))])

    def _walk(self, files: Any, prefix: str, depth: int | None) -> Iterator[ListedFile]:
        for entry in files.listdir_attr(self._path(prefix)):
            name = prefix + entry.filename
            if stat.S_ISREG(entry.st_mode):
                yield _listed(name, entry)
            elif stat.S_ISLNK(entry.st_mode):
                yield from filter(None, [_find(files, name, self._path(name))])
            elif stat.S_ISDIR(entry.st_mode) and depth != 0 and entry.filename[0] != ".":
                yield from self._walk(files, f"{name}/", depth and depth - 1)

    def _connect(self) -> _Login:
        ssh = paramiko.SSHClient()
        try:
            trust_known_hosts(ssh, self.known_hosts)
            use_default_keys = not (self.password or self.private_key)
            ssh.connect(
                self.host,
                self.port or 22,
                self.user,
                self.password,
                key_filename=self.private_key,
                timeout=TIMEOUT_SECONDS,
                allow_agent=use_default_keys,
                look_for_keys=use_default_keys,
            )
            files = ssh.open_sftp()
        except BaseException:
            ssh.close()
            raise
        if channel := files.get_channel():
            channel.settimeout(TIMEOUT_SECONDS)
        return _Login(ssh, files)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except paramiko.BadHostKeyException:
            raise LoadError(
                f"the host key of {self.host} is not the known one. If the server's key was "
                "changed on purpose, replace it in known_hosts."
            ) from None
        except paramiko.AuthenticationException:
            raise LoadError(
                f"{self._where} refused the login. Check the user, and the password or key."
            ) from None
        except (FileNotFoundError, PermissionError) as error:
            raise ConfigError(f"cannot use {self._where}: {error}. Check the path.") from None
        except (paramiko.SSHException, OSError, EOFError) as error:
            raise TransientError(f"cannot reach {self._where}: {error}") from None


def _find(files: Any, name: str, path: str) -> ListedFile | None:
    try:
        entry = files.stat(path)
    except FileNotFoundError:
        return None
    return _listed(name, entry) if stat.S_ISREG(entry.st_mode) else None


def _listed(name: str, entry: Any) -> ListedFile:
    return ListedFile(name, entry.st_size, entry.st_mtime, f"{entry.st_size}-{entry.st_mtime}")
