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
from seg_assets.schema.column_rules import ColumnRules
from seg_assets.schema.evolve import conformed
from seg_assets.schema.headers import Header
from seg_assets.sql.convert import cause_of

Progress = Callable[[int], None]
Written = tuple[DataFile, str | None, tuple[Header, ...]]
"""A segment's data file, the stamp of the last message read, and the headers of its batches."""


@dataclass(frozen=True)
class TopicJob:
    """The work of writing or verifying one segment, as plain data for a worker process."""

    topic: Topic
    store: Store
    fields: Fields
    rules: ColumnRules
    partition: int
    offsets: range
    carry: tuple[DataFile, ...] = ()
    """Data files whose rows go into the segment too."""
    overlaps: bool = False
    """The carried rows may come again. Those that do not are kept."""

    def run(self, progress: Progress) -> Written:
        offsets_read, parser = _OffsetsRead(), Parser(self.fields, self.rules)
        data_file = self._written(self._tables(parser, offsets_read, progress))
        return data_file, offsets_read.stamp, tuple(sorted(parser.headers))

    def _written(self, batches: Iterable[pa.Table]) -> DataFile:
        """Write one data file. Each widening starts a draft, and the drafts are then joined."""
        with ExitStack() as drafts:
            data_files: list[DataFile] = []
            for schema, tables in groupby(batches, lambda table: table.schema):
                if data_files:
                    drafts.callback(self.store.delete, data_files[-1].path or "")
                data_files.append(write_segment(self.store, schema, tables))
            if not data_files:
                return write_segment(self.store, self.fields.schema, ())
            if len(data_files) == 1:
                return data_files[0]
            drafts.callback(self.store.delete, data_files[-1].path or "")
            return write_segment(self.store, schema, carried(self.store, data_files, schema))

    def compare(self, progress: Progress) -> tuple[int, bool]:
        """How many messages the topic still has, and whether the carried rows equal them."""
        schema, offsets_read = self.fields.schema, _OffsetsRead()
        read = self._read(Parser(self.fields, self.rules), offsets_read, progress)
        try:
            in_topic = write_segment(None, schema, (conformed(table, schema) for table in read))
        except UnfitValueError:
            return 0, False
        stored = carried(self.store, self.carry, schema)
        in_lake = write_segment(None, schema, offsets_read.filter(stored, was_read=True))
        return in_topic.rows, in_topic.version == in_lake.version

    def _tables(
        self, parser: Parser, offsets_read: "_OffsetsRead", progress: Progress
    ) -> Iterator[pa.Table]:
        if self.overlaps:
            yield from self._read(parser, offsets_read, progress)
            stored = carried(self.store, self.carry, parser.fields.schema)
            yield from offsets_read.filter(stored, was_read=False)
        else:
            yield from carried(self.store, self.carry, self.fields.schema)
            yield from self._read(parser, offsets_read, progress)

    def _read(
        self, parser: Parser, offsets_read: "_OffsetsRead", progress: Progress
    ) -> Iterator[pa.Table]:
        start, stop = self.offsets.start, self.offsets.stop
        for messages in self.topic.read(self.partition, start, stop, lambda: progress(0)):
            progress(len(messages.offsets))
            table = parser.rows(self.partition, messages)
            offsets_read.add(table, messages.stamp)
            yield table


class _OffsetsRead:
    """The offsets that a read gave, in ascending order."""

    def __init__(self) -> None:
        self._offsets = [np.array([-1])]
        self.stamp: str | None = None

    def add(self, table: pa.Table, stamp: str) -> None:
        self._offsets.append(table["_offset"].to_numpy())
        self.stamp = stamp

    def filter(self, tables: Iterable[pa.Table], *, was_read: bool) -> Iterator[pa.Table]:
        """The rows whose offsets the read gave, or else those whose offsets it did not."""
        known = np.concatenate(self._offsets)
        for table in tables:
            offsets = table["_offset"].to_numpy()
            is_known = known[np.searchsorted(known, offsets, "right") - 1] == offsets
            if len(rows := table.filter(is_known == was_read)):
                yield rows


def carried(store: Store, data_files: Iterable[DataFile], schema: pa.Schema) -> Iterator[pa.Table]:
    """The rows of these data files in this schema, which `types` may have made too narrow."""
    try:
        for data_file in data_files:
            yield from carried_rows(store, data_file, schema)
    except UnfitValueError as error:
        cause = cause_of(error)
        raise ConfigError(
            f"rows that the table has do not fit: {cause}. Change `types`.", "types"
        ) from None
