"""Group more records than memory holds, by way of a temporary file."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np
from numpy.typing import NDArray

from seg_assets.core.errors import LoadError

Records = NDArray[np.void]
"""An array of a structured type."""

_HELD_RECORDS = 2**19


class SpilledGroups:
    """Takes records in any order, and then gives those of each group in the order they came."""

    def __init__(
        self,
        dtype: np.dtype[np.void],
        groups: int,
        group_of: Callable[[Records], NDArray[np.int64]],
    ) -> None:
        self._dtype, self._groups, self._group_of = dtype, groups, group_of
        self._held: list[Records] = []
        self._held_count = 0
        self._runs: list[tuple[int, NDArray[np.int32]]] = []
        """For each sorted run in the file: its position, and where each group starts in it."""
        self._file: IO[bytes] | None = None

    def add(self, records: Records) -> None:
        self._held.append(records)
        self._held_count += len(records)
        if self._held_count >= _HELD_RECORDS:
            self._spill()

    def group(self, number: int) -> Records:
        if self._groups == 1 and not self._runs:
            return np.concatenate([np.empty(0, self._dtype), *self._held])
        if self._held or not self._runs:
            self._spill()
        assert self._file
        size, pieces = self._dtype.itemsize, []
        with _explained():
            for position, starts in self._runs:
                start, stop = starts[number : number + 2].tolist()
                self._file.seek(position + start * size)
                pieces.append(self._file.read((stop - start) * size))
        return np.frombuffer(b"".join(pieces), self._dtype)

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _spill(self) -> None:
        records = np.concatenate([np.empty(0, self._dtype), *self._held])
        self._held, self._held_count = [], 0
        # NumPy sorts 16 bits in linear time.
        groups = self._group_of(records).astype(np.min_scalar_type(self._groups))
        order = groups.argsort(kind="stable")
        starts = groups[order].searchsorted(np.arange(self._groups + 1)).astype(np.int32)
        with _explained():
            self._file = file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
            self._runs.append((file.tell(), starts))
            file.write(records.take(order).tobytes())
            file.flush()


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise LoadError(
            f"cannot use a scratch file in {tempfile.gettempdir()}: {error}. Free some space "
            "there, or name another folder in TMPDIR."
        ) from None
