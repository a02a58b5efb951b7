"""Limit how many reads or merges go on at once, across all runs.

A slot is an advisory lock where the server has those, which holds across machines and ends with
its connection. Otherwise it is a lock file, which holds on one machine.
"""

import hashlib
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from seg_assets.core.errors import TransientError
from seg_assets.net.waits import MAX_WAIT

_POLL_SECONDS = 0.05
_LOCKS = {
    "postgres": ("SELECT pg_try_advisory_lock({})", "SELECT pg_advisory_unlock({})"),
    "mysql": ("SELECT GET_LOCK('seg-assets {}', 0)", "SELECT RELEASE_LOCK('seg-assets {}')"),
}

Ask = Callable[[str], list[tuple[Any, ...]]]


@dataclass(frozen=True)
class Slots:
    """A named set of `limit` locks, of which each piece of work holds one."""

    name: str
    limit: int | None
    scope: str = field(default="", repr=False)
    """Tells apart the databases that would otherwise share a lock."""
    engine: str | None = None
    patience: float = MAX_WAIT
    """The most seconds to wait for a free slot."""

    @contextmanager
    def taken(self, pause: Callable[[float], None], ask: Ask | None = None) -> Iterator[None]:
        """Hold a slot, waiting for one if need be. `ask` runs SQL, for the server's locks."""
        if self.limit is None:
            yield
            return
        deadline = time.monotonic() + self.patience
        while True:
            for number in range(self.limit):
                slot_name = f"seg-assets {self.name} {self.scope} {number}"
                lock = int.from_bytes(hashlib.sha256(slot_name.encode()).digest()[:7])
                with (
                    self._server_lock(lock, ask)
                    if ask and self.engine in _LOCKS
                    else _file_lock(lock) as acquired
                ):
                    if acquired:
                        yield
                        return
            if time.monotonic() > deadline:
                raise TransientError(
                    f"{self.name} gave this run no turn in {self.patience:g} s, since other runs "
                    "hold all of its slots. End one that hangs, or raise the connection's "
                    "`max_wait`."
                )
            pause(_POLL_SECONDS)

    @contextmanager
    def _server_lock(self, lock: int, ask: Ask) -> Iterator[bool]:
        take, release = _LOCKS[self.engine or ""]
        [(taken,)] = ask(take.format(lock))
        try:
            yield bool(taken)
        finally:
            if taken:
                with suppress(Exception):  # then it ends with the connection
                    ask(release.format(lock))


@contextmanager
def _file_lock(lock: int) -> Iterator[bool]:
    from filelock import FileLock, Timeout  # late: most runs take no such slot

    path = Path(tempfile.gettempdir(), f"seg-assets-{os.getuid()}-{lock}.lock")
    try:
        held = FileLock(path).acquire(blocking=False)
    except Timeout:
        yield False
        return
    with held:
        yield True
