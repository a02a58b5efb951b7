"""Temporary copies of source files."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from seg_assets.core.quoting import hides_values


@contextmanager
def temporary_copy(blocks: Iterable[bytes]) -> Iterator[Path]:
    """The path of a file with these bytes, for the length of the block.

    For a table with masks or exclusions the file is in no folder, so that a kill leaves nothing.
    That takes Linux's /proc, through which such a file still has a path.
    """
    open_files = Path("/proc/self/fd")
    is_unlisted = hides_values() and open_files.is_dir()
    create = tempfile.TemporaryFile if is_unlisted else tempfile.NamedTemporaryFile
    with create(prefix="seg-assets-") as copy:
        copy.writelines(blocks)
        copy.flush()
        # Resolved, so that a child process can open it too.
        yield open_files.resolve() / str(copy.fileno()) if is_unlisted else Path(copy.name)
