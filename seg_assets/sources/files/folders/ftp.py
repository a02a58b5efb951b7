"""A folder on an FTP server, with TLS for ftps://."""

import ftplib
import ssl
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from seg_assets.core.errors import LoadError, TransientError
from seg_assets.core.files import Listed
from seg_assets.sources.files.folders.base import BLOCK_BYTES
from seg_assets.sources.files.folders.server import TIMEOUT_SECONDS, ServerFolder
from seg_assets.sources.files.options import bad_file

_NO_SUCH_COMMAND = ("500", "502")


class FtpFolder(ServerFolder):
    def list(self, depth: int | None) -> list[Listed]:
        with self._connection() as ftp:
            return [*self._walk(ftp, "", depth)]

    def find(self, name: str) -> Listed | None:
        with self._connection() as ftp:
            return self._find(ftp, name)

    def _blocks(self, file: Listed, start: int, stop: int) -> Generator[bytes, None, None]:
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
            with suppress(ftplib.error_temp):  # the server minds if we stop before the end
                ftp.voidresp()
            if start < stop:
                raise EOFError("the transfer ended early")

    def _walk(self, ftp: ftplib.FTP, prefix: str, depth: int | None) -> Iterator[Listed]:
        for name, file in self._entries(ftp, prefix):
            if file:
                yield file
            elif depth != 0 and name[0] != ".":
                yield from self._walk(ftp, f"{prefix}{name}/", depth and depth - 1)

    def _entries(self, ftp: ftplib.FTP, prefix: str) -> Iterator[tuple[str, Listed | None]]:
        """Files, and folders as None."""
        try:
            entries = [*ftp.mlsd(self._path(prefix))]
        except ftplib.error_perm as error:
            if not str(error).startswith(_NO_SUCH_COMMAND):
                raise
            ftp.cwd(self._path(prefix))
            for name in ftp.nlst():
                yield name, self._find(ftp, prefix + name)
            return
        for name, facts in entries:
            kind = facts.get("type", "").lower()
            if kind == "file" and "size" in facts and "modify" in facts:
                yield name, _listed(prefix + name, int(facts["size"]), facts["modify"])
            elif kind == "dir":
                yield name, None
            elif kind not in ("cdir", "pdir") and (file := self._find(ftp, prefix + name)):
                yield name, file

    def _find(self, ftp: ftplib.FTP, name: str) -> Listed | None:
        ftp.voidcmd("TYPE I")
        try:
            size = ftp.size(self._path(name))
            return _listed(name, size or 0, ftp.voidcmd(f"MDTM {self._path(name)}")[4:])
        except ftplib.error_perm:
            return None

    def _connect(self) -> ftplib.FTP:
        secure = self.scheme == "ftps"
        ftp = ftplib.FTP_TLS(context=ssl.create_default_context()) if secure else ftplib.FTP()
        try:
            ftp.connect(self.host, self.port or 21, TIMEOUT_SECONDS)
            ftp.login(self.user or "", self.password or "")
            if isinstance(ftp, ftplib.FTP_TLS):
                ftp.prot_p()
        except BaseException:
            ftp.close()
            raise
        return ftp

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (ftplib.error_perm, ssl.SSLCertVerificationError, ValueError) as error:
            raise LoadError(
                f"cannot use {self._where}: {error}. Check the path, the user and the password."
            ) from None
        except ftplib.all_errors as error:
            raise TransientError(f"cannot reach {self._where}: {error}") from None


def _listed(name: str, size: int, modified: str) -> Listed:
    second = modified.strip()[:14]
    moment = datetime.strptime(second, "%Y%m%d%H%M%S").replace(tzinfo=UTC)
    return Listed(name, size, moment.timestamp(), f"{size}-{second}")
