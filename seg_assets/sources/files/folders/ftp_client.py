"""What we add to ftplib: whole listings, pipelined commands, and TLS session reuse."""

import ftplib
import re
import socket
import ssl
from collections.abc import Callable, Sequence
from typing import Any

PIPELINE_TIMEOUT_SECONDS = 10

# How Pure-FTPd and vsftpd admit, in a reply of success, that they have left files out.
_INCOMPLETE = re.compile(r"output truncated|failed to open directory", re.IGNORECASE)


class IncompleteListingError(Exception):
    """The server has listed only a part of a folder. The argument is its reply."""


class PipelineError(Exception):
    """The server did not answer each of the commands that were sent together."""


class FtpClient(ftplib.FTP):
    """A connection to an FTP server."""

    def retrlines(self, cmd: str, callback: Callable[[str], object] | None = None) -> str:
        """Fetch a listing, and refuse one that the server calls incomplete."""
        reply = super().retrlines(cmd, callback)
        if _INCOMPLETE.search(reply):
            raise IncompleteListingError(reply.splitlines()[-1])
        return reply

    def ask(self, command: str) -> str | None:
        """The text of the reply, or None if the server refuses the command."""
        self.putcmd(command)
        return self._answer()

    def ask_together(self, commands: Sequence[str]) -> list[str | None]:
        """Send commands in one round trip, and return their replies. Not every server can."""
        assert self.sock is not None
        self.sock.settimeout(PIPELINE_TIMEOUT_SECONDS)
        try:
            for command in commands:
                self.putcmd(command)
            answers = [self._answer() for _ in commands]
        except ftplib.all_errors:
            raise PipelineError from None
        self.sock.settimeout(self.timeout)
        return answers

    def _answer(self) -> str | None:
        try:
            return self.voidresp()[4:]
        except ftplib.error_perm:
            return None


class FtpsClient(FtpClient, ftplib.FTP_TLS):
    """A connection with explicit TLS, whose transfers resume the TLS session of the login.

    By default vsftpd demands that, as proof that the transfer comes from the same client.
    """

    def ntransfercmd(self, cmd: str, rest: int | str | None = None) -> tuple[socket.socket, Any]:
        assert isinstance(self.sock, ssl.SSLSocket)
        plain, size = ftplib.FTP.ntransfercmd(self, cmd, rest)
        data = self.context.wrap_socket(plain, server_hostname=self.host, session=self.sock.session)
        return data, size
