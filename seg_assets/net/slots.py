"""At most so many at once, in any run.

A slot is a lock of the server's where it has them, which holds across machines and ends with its
connection. Otherwise it is a file, which holds on one machine.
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
    name: str
    limit: int | None
    scope: str = field(default="", repr=False)
    """Tells apart the databases that would otherwise share a lock."""
    engine: str | None = None
    patience: float = MAX_WAIT

    @contextmanager
    def taken(self, pause: Callable[[float], None], ask: Ask | None = None) -> Iterator[None]:
        if self.limit is None:
            yield
            return
        deadline = time.monotonic() + self.patience
        while True:
            for number in range(self.limit):
                own = f"seg-assets {self.name} {self.scope} {number}"
                lock = int.from_bytes(hashlib.sha256(own.encode()).digest()[:7])
                with (
                    self._on_server(lock, ask)
                    if ask and self.engine in _LOCKS
                    else _file(lock) as free
                ):
                    if free:
                        yield
                        return
            if time.monotonic() > deadline:
                raise TransientError(
                    f"{self.name} gave this run no turn in {self.patience:g} s, since other runs "
                    "hold all of them. End one that hangs, or raise the connection's `max_wait`."
                )
            pause(_POLL_SECONDS)

    @contextmanager
    def _on_server(self, lock: int, ask: Ask) -> Iterator[bool]:
        take, release = _LOCKS[self.engine or ""]
        [(taken,)] = ask(take.format(lock))
        try:
            yield bool(taken)
        finally:
            if taken:
                with suppress(Exception):  # then it goes with the connection
                    ask(release.format(lock))


@contextmanager
def _file(lock: int) -> Iterator[bool]:
    from filelock import FileLock, Timeout  # late: most runs take no such slot

    path = Path(tempfile.gettempdir(), f"seg-assets-{os.getuid()}-{lock}.lock")
    try:
        held = FileLock(path).acquire(blocking=False)
    except Timeout:
        yield False
        return
    with held:
        yield True
