"""Write one segment: rows that the lake has, and a range of one topic partition."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import pyarrow as pa

from seg_assets.core.errors import ConfigError, UnfitValueError
from seg_assets.lake.records import DataFile
from seg_assets.lake.store import Store
from seg_assets.lake.writer import write_segment
from seg_assets.loaders.kafka.fields import Fields
from seg_assets.loaders.kafka.parser import Parser
from seg_assets.loaders.kafka.topic import Topic
from seg_assets.schema.carry import carried_rows
from seg_assets.schema.evolve import conformed
from seg_assets.sql.convert import cause_of

Progress = Callable[[int], None]


@dataclass(frozen=True)
class TopicJob:
    topic: Topic
    store: Store
    fields: Fields
    partition: int
    offsets: range
    carry: tuple[DataFile, ...] = ()
    overlaps: bool = False
    """The carried rows may come again. Those that do not are kept."""

    def run(self, progress: Progress) -> tuple[DataFile, str | None]:
        """The rows, and the witness of the last message that was read."""
        seen = _Seen()
        return self._written(self._tables(seen, progress)), seen.witness

    def _written(self, every: Iterable[pa.Table]) -> DataFile:
        """A file has one schema, so each widening starts another, and the last takes in all."""
        with ExitStack() as drafts:
            data_files: list[DataFile] = []
            for schema, tables in groupby(every, lambda table: table.schema):
                if data_files:
                    drafts.callback(self.store.delete, data_files[-1].path or "")
                data_files.append(write_segment(self.store, schema, tables))
            if len(data_files) < 2:
                return (
                    data_files[0]
                    if data_files
                    else write_segment(self.store, self.fields.schema, ())
                )
            drafts.callback(self.store.delete, data_files[-1].path or "")
            return write_segment(self.store, schema, carried(self.store, data_files, schema))

    def compare(self, progress: Progress) -> tuple[int, bool]:
        """How many messages the topic still has, and whether the carried rows say the same."""
        schema, seen = self.fields.schema, _Seen()
        read = self._read(Parser(self.fields), seen, progress)
        try:
            theirs = write_segment(None, schema, (conformed(table, schema) for table in read))
        except UnfitValueError:
            return 0, False
        ours = write_segment(
            None, schema, seen.among(carried(self.store, self.carry, schema), True)
        )
        return theirs.rows, theirs.version == ours.version

    def _tables(self, seen: "_Seen", progress: Progress) -> Iterator[pa.Table]:
        parser = Parser(self.fields)
        if self.overlaps:
            yield from self._read(parser, seen, progress)
            yield from seen.among(carried(self.store, self.carry, parser.fields.schema), False)
        else:
            yield from carried(self.store, self.carry, self.fields.schema)
            yield from self._read(parser, seen, progress)

    def _read(self, parser: Parser, seen: "_Seen", progress: Progress) -> Iterator[pa.Table]:
        start, stop = self.offsets.start, self.offsets.stop
        for messages in self.topic.read(self.partition, start, stop, lambda: progress(0)):
            progress(len(messages.offsets))
            table = parser.rows(self.partition, messages)
            seen.note(table, messages.witness)
            yield table


class _Seen:
    """The offsets that a read gave, in ascending order."""

    def __init__(self) -> None:
        self._offsets = [np.array([-1])]
        self.witness: str | None = None

    def note(self, table: pa.Table, witness: str) -> None:
        self._offsets.append(table["_offset"].to_numpy())
        self.witness = witness

    def among(self, tables: Iterable[pa.Table], wanted: bool) -> Iterator[pa.Table]:
        seen = np.concatenate(self._offsets)
        for table in tables:
            own = table["_offset"].to_numpy()
            found = seen[np.searchsorted(seen, own, "right") - 1] == own
            if len(left := table.filter(found == wanted)):
                yield left


def carried(store: Store, data_files: Iterable[DataFile], schema: pa.Schema) -> Iterator[pa.Table]:
    try:
        for data_file in data_files:
            yield from carried_rows(store, data_file, schema)
    except UnfitValueError as error:
        cause = cause_of(error)
        raise ConfigError(
            f"rows that the table has do not fit: {cause}. Change `types`.", "types"
        ) from None
