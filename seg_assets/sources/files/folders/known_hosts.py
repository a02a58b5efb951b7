"""Check an SFTP server's host key against an OpenSSH `known_hosts` file.

Paramiko's own reader fails on a line with a marker, or on one that is damaged.
"""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import paramiko
from paramiko.hostkeys import HostKeyEntry, InvalidHostKey

from seg_assets.core.errors import ConfigError


@dataclass
class _RefuseUnknownHosts(paramiko.MissingHostKeyPolicy):
    revoked: set[paramiko.PKey] = field(default_factory=set)
    has_authority: bool = False

    def missing_host_key(self, client: Any, hostname: str, key: paramiko.PKey) -> None:
        shown = f"{key.get_name()} {key.fingerprint}"
        if key in self.revoked:
            raise ConfigError(
                f"the host key of {hostname} is marked @revoked in known_hosts ({shown}). Ask the "
                "server's owner for a new key.",
                "source.path",
            )
        note = " Host certificates (@cert-authority) are not read." if self.has_authority else ""
        raise ConfigError(
            f"the host key of {hostname} is not known ({shown}).{note} If the key is the "
            "server's, add it to ~/.ssh/known_hosts with ssh-keyscan, or to a file that the "
            "connection names in `known_hosts`.",
            "source.path",
        )


def trust_known_hosts(ssh: paramiko.SSHClient, path: str | None) -> None:
    """Let the client accept the keys in the file, by default the user's, and no others."""
    policy = _RefuseUnknownHosts()
    known: dict[tuple[str, str], paramiko.PKey] = {}
    entries = []
    for fields in map(str.split, _lines(path)):
        marker = fields.pop(0) if fields and fields[0].startswith(("@", "#")) else None
        if marker == "@cert-authority":
            policy.has_authority = True
        elif marker == "@revoked" and (entry := _entry(fields)):
            policy.revoked.add(entry.key)
        elif marker is None and (entry := _entry(fields)):
            entries.append(entry)
    for entry in entries:
        for host in entry.hostnames if entry.key not in policy.revoked else ():
            known.setdefault((host, entry.key.get_name()), entry.key)
    for (host, kind), key in known.items():
        ssh.get_host_keys().add(host, kind, key)
    ssh.set_missing_host_key_policy(policy)


def _lines(path: str | None) -> list[str]:
    try:
        file = Path(path or "~/.ssh/known_hosts").expanduser()
        return file.read_text("utf-8-sig", errors="replace").splitlines()
    except OSError as error:
        if path is None:
            return []
        raise ConfigError(f"cannot read {path}: {error.strerror}. Check `known_hosts`.") from None


def _entry(fields: list[str]) -> HostKeyEntry | None:
    """Parse a line. None if it is not understood, as OpenSSH also skips such lines."""
    with suppress(InvalidHostKey, paramiko.SSHException, ValueError):
        return HostKeyEntry.from_line(" ".join(fields))
    return None
