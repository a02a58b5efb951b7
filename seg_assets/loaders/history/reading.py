"""Read the data files of a history and of its table, and notice a damaged one.

A wrong value that was copied into a history would stay there for good.
"""

from collections.abc import Callable, Iterator

import pyarrow as pa

from seg_assets.core.errors import LoadError
from seg_assets.lake.digest import digest
from seg_assets.lake.reader import tables_in
from seg_assets.lake.records import DataFile
from seg_assets.lake.store import Store
from seg_assets.lake.table import schema_of
from seg_assets.lake.writer import read_back
from seg_assets.schema.evolve import conformed


class DamagedFileError(LoadError):
    """A data file is missing, or does not hold the rows that were written to it."""

    def __init__(self, store: Store, data_file: DataFile) -> None:
        super().__init__(f"{store.uri}/{data_file.path} is missing or damaged")
        self.data_file = data_file


class FileReader:
    """Reads one table's data files. Each is checked against its digest when it is first read."""

    def __init__(self, store: Store, check_stopped: Callable[[], None]) -> None:
        self.store, self.check_stopped = store, check_stopped
        self._checked: set[str | None] = set()

    def rows(self, data_file: DataFile, schema: pa.Schema) -> Iterator[pa.Table]:
        """A file's rows in this schema. A column that the file lacks is NULL."""
        return (conformed(rows, schema) for rows in self.stored_rows(data_file))

    def stored_rows(self, data_file: DataFile) -> Iterator[pa.Table]:
        """A file's rows, with its own columns."""
        is_checked, total, count = data_file.path in self._checked, 0, 0
        for rows in self._chunks(data_file, None):
            if (count := count + len(rows)) > data_file.rows:
                raise DamagedFileError(self.store, data_file)
            total += 0 if is_checked else digest(rows)
            yield rows
        if not is_checked and total % 2**64 != data_file.digest:
            raise DamagedFileError(self.store, data_file)
        self._checked.add(data_file.path)

    def column(self, data_file: DataFile, name: str) -> Iterator[pa.Array]:
        """The values of one column, unchecked. There are none if the file lacks it."""
        if name in dict(data_file.columns):
            yield from (rows[0].combine_chunks() for rows in self._chunks(data_file, [name]))

    def _chunks(self, data_file: DataFile, names: list[str] | None) -> Iterator[pa.Table]:
        try:
            for rows in tables_in(self.store, data_file.path, names):
                self.check_stopped()
                yield rows
        except (LoadError, pa.ArrowException):
            if read_back(self.store, data_file, schema_of(data_file.columns)) is None:
                raise DamagedFileError(self.store, data_file) from None
            raise
