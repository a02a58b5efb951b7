"""A folder on an FTP server, with TLS for ftps://."""

import ftplib
import ssl
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from seg_assets.core.errors import LoadError, TransientError
from seg_assets.core.files import ListedFile
from seg_assets.sources.files.folders.base import BLOCK_BYTES
from seg_assets.sources.files.folders.ftp_client import (
    FtpClient,
    FtpsClient,
    IncompleteListingError,
    PipelineError,
)
from seg_assets.sources.files.folders.server import TIMEOUT_SECONDS, ServerFolder
from seg_assets.sources.files.options import bad_file

_NO_SUCH_COMMAND = ("500", "502")
_FILES_A_ROUND_TRIP = 100


class FtpFolder(ServerFolder):
    """A folder on an FTP server, listed with MLSD or by asking for each file's size and time."""

    def list(self, depth: int | None) -> list[ListedFile]:
        with suppress(PipelineError), self._connection() as ftp:
            return [*self._walk(ftp, "", depth, pipelined=True)]
        with self._connection() as ftp:
            return [*self._walk(ftp, "", depth, pipelined=False)]

    def find(self, name: str) -> ListedFile | None:
        with self._connection() as ftp:
            [file] = self._find(ftp, [name], pipelined=False)
            return file

    def _blocks(self, file: ListedFile, start: int, stop: int) -> Generator[bytes, None, None]:
        with self._connection() as ftp:
            ftp.voidcmd("TYPE I")
            try:
                data = ftp.transfercmd(f"RETR {self._path(file.name)}", rest=start or None)
            except ftplib.error_perm as error:
                raise bad_file(file.name, None, f"the server refused it: {error}") from None
            with data, data.makefile("rb") as stream:
                while start < stop and (block := stream.read(min(BLOCK_BYTES, stop - start))):
                    start += len(block)
                    yield block
            with suppress(ftplib.error_temp):  # the server reports a transfer that stops early
                ftp.voidresp()
            if start < stop:
                raise EOFError("the transfer ended early")

    def _walk(
        self, ftp: FtpClient, prefix: str, depth: int | None, *, pipelined: bool
    ) -> Iterator[ListedFile]:
        for name, file in self._entries(ftp, prefix, pipelined=pipelined).items():
            if file:
                yield file
            elif depth != 0 and name[0] != ".":
                below = depth and depth - 1
                yield from self._walk(ftp, f"{prefix}{name}/", below, pipelined=pipelined)

    def _entries(
        self, ftp: FtpClient, prefix: str, *, pipelined: bool
    ) -> dict[str, ListedFile | None]:
        """A folder's entries by name, with None for a subfolder."""
        try:
            described = [*ftp.mlsd(self._path(prefix))]
        except ftplib.error_perm as error:
            if not str(error).startswith(_NO_SUCH_COMMAND):
                raise
            ftp.cwd(self._path(prefix))
            names = ftp.nlst()
            files = self._find(ftp, [prefix + name for name in names], pipelined=pipelined)
            return dict(zip(names, files, strict=True))
        entries: dict[str, ListedFile | None] = {}
        unclear = []
        for name, facts in described:
            kind = facts.get("type", "").lower()
            if kind == "file" and "size" in facts and "modify" in facts:
                entries[name] = _listed(prefix + name, int(facts["size"]), facts["modify"])
            elif kind == "dir":
                entries[name] = None
            elif kind not in ("cdir", "pdir"):
                unclear.append(prefix + name)
        files = self._find(ftp, unclear, pipelined=pipelined)
        return entries | {file.name.removeprefix(prefix): file for file in files if file}

    def _find(
        self, ftp: FtpClient, names: Sequence[str], *, pipelined: bool
    ) -> Iterator[ListedFile | None]:
        """Each name's file, or None where it is no file."""
        if names:
            ftp.voidcmd("TYPE I")
        for start in range(0, len(names), _FILES_A_ROUND_TRIP):
            group = names[start : start + _FILES_A_ROUND_TRIP]
            commands = [f"{verb} {self._path(name)}" for name in group for verb in ("SIZE", "MDTM")]
            answers = ftp.ask_together(commands) if pipelined else [*map(ftp.ask, commands)]
            for name, size, modified in zip(group, answers[::2], answers[1::2], strict=True):
                yield _listed(name, int(size), modified) if size and modified else None

    def _connect(self) -> FtpClient:
        secure = self.scheme == "ftps"
        ftp = FtpsClient(context=ssl.create_default_context()) if secure else FtpClient()
        try:
            ftp.connect(self.host, self.port or 21, TIMEOUT_SECONDS)
            ftp.login(self.user or "", self.password or "")
            if isinstance(ftp, FtpsClient):
                ftp.prot_p()
        except BaseException:
            ftp.close()
            raise
        return ftp

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except IncompleteListingError as error:
            raise LoadError(
                f"the server left files out of its listing of {self._where}: {error}. Move files "
                "to other folders, or have the server's owner raise the limit (LimitRecursion in "
                "Pure-FTPd) or let this user read each folder."
            ) from None
        except ssl.SSLCertVerificationError as error:
            raise LoadError(
                f"the certificate of {self._where} is not trusted: {error.verify_message}. If "
                "your own authority signed it, name that authority's file in SSL_CERT_FILE."
            ) from None
        except (ftplib.error_perm, ValueError) as error:
            raise LoadError(
                f"cannot use {self._where}: {error}. Check the path, the user and the password."
            ) from None
        except ftplib.all_errors as error:
            raise TransientError(f"cannot reach {self._where}: {error}") from None


def _listed(name: str, size: int, modified: str) -> ListedFile:
    second = modified.strip()[:14]
    moment = datetime.strptime(second, "%Y%m%d%H%M%S").replace(tzinfo=UTC)
    return ListedFile(name, size, moment.timestamp(), f"{size}-{second}")
