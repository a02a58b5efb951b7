"""What every place can do. A folder is plain data, and connects when it is used."""

import tempfile
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from seg_assets.core.errors import StartOverError
from seg_assets.core.files import Listed

BLOCK_BYTES = 4 * 2**20


class Folder(ABC):
    writes_are_whole = False
    """A file shows only once it is complete."""
    shares_our_clock = False

    @abstractmethod
    def list(self, depth: int | None) -> list[Listed]:
        """The files, at most `depth` folders down. A folder that is not there is an error."""

    @abstractmethod
    def find(self, name: str) -> Listed | None:
        """None if it is no file."""

    @abstractmethod
    def _blocks(self, file: Listed, start: int, stop: int) -> Generator[bytes, None, None]: ...

    def blocks(
        self, file: Listed, start: int = 0, stop: int | None = None
    ) -> Generator[bytes, None, None]:
        """These bytes and no others. The caller checks the version when it is done."""
        stop = file.size if stop is None else stop
        if start < stop:
            with closing(self._blocks(file, start, stop)) as blocks:
                yield from blocks

    @contextmanager
    def fetched(self, file: Listed) -> Iterator[Path]:
        """The file on this machine."""
        with tempfile.NamedTemporaryFile(prefix="seg-assets-") as copy:
            copy.writelines(self.blocks(file))
            copy.flush()
            yield Path(copy.name)

    def check(self, file: Listed) -> None:
        """Refuse what was read, unless the file is still as it was listed."""
        if (now := self.find(file.name)) is None or now.stamp != file.stamp:
            raise changed(file)

    def close(self) -> None:  # noqa: B027
        """Hang up. The folder can still be used."""


def changed(file: Listed) -> StartOverError:
    return StartOverError(
        f"{file.name} changed while it was read. If it is written slowly, raise `settle_seconds`, "
        "or write it under a name that ends in .tmp and rename it."
    )
