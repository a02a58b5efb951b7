"""Decide which rows of a shipment go into which numbered table."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa

from seg_assets.delivery.delivery import Delivery
from seg_assets.delivery.sending import Load, sending
from seg_assets.delivery.shipment import Shipment
from seg_assets.destinations.areas import EVERYTHING
from seg_assets.destinations.columns import Column
from seg_assets.destinations.database import Name
from seg_assets.destinations.keys import Keys
from seg_assets.destinations.merge import DriftError
from seg_assets.destinations.numbered import MOST_TABLES, Numbered
from seg_assets.destinations.statements import Removal
from seg_assets.destinations.target import Target
from seg_assets.lake.reader import tables_in
from seg_assets.lake.records import SegmentRecord

if TYPE_CHECKING:
    from seg_assets.delivery.comparing import Difference

Source = Callable[[], Iterable[pa.Table]]

_MOST_REMOVED = 0.3
"""Past this share of the rows, finding them takes longer than sending all."""


class Staging:
    def __init__(self, delivery: Delivery, target: Target, numbered: Numbered, keys: Keys) -> None:
        self._delivery, self._target, self._numbered, self._keys = delivery, target, numbered, keys
        self._spare = min(len(delivery.manifest.records), MOST_TABLES)
        """The first number that no segment has."""
        self.removal: Removal | None = None
        self.sent = 0

    def stage(self, shipment: Shipment) -> AbstractContextManager[Iterator[Name]]:
        sources: dict[int, list[Source]] = {}
        # First, since it may turn out that everything has to be sent.
        if shipment.compares:
            sources[self._spare] = self._differing_rows(shipment)
        for number, record in self._numbers(shipment.whole):
            rows = partial(tables_in, self._delivery.state.table.store, record.data_file.path)
            sources.setdefault(number, []).append(rows)
            self.sent += record.data_file.rows
        if shipment.in_part:
            sources.setdefault(self._spare, []).append(partial(self._rows_in_area, shipment))
        loads = [
            Load(self._numbered.claim(number), partial(_joined, own))
            for number, own in sorted(sources.items())
            if own
        ]
        return self._sending(self._target, loads)

    def _numbers(self, records: Sequence[SegmentRecord]) -> Iterator[tuple[int, SegmentRecord]]:
        """A segment has the number of its place in the table, until there are too many."""
        places = {record.key: at for at, record in enumerate(self._delivery.manifest.records)}
        for record in records:
            if record.data_file.rows:
                yield places[record.key] * MOST_TABLES // max(len(places), MOST_TABLES), record

    def _rows_in_area(self, shipment: Shipment) -> Iterator[pa.Table]:
        from seg_assets.delivery.comparing import rows_within  # late: it needs DuckDB

        rewriter, columns = self._delivery.rewriter, self._delivery.manifest.columns
        for table in rows_within(rewriter, shipment.in_part, columns, shipment.area):
            self.sent += len(table)
            yield table

    def _differing_rows(self, shipment: Shipment) -> list[Source]:
        """Sends the rows to take out, and gives those to add."""
        from seg_assets.delivery.comparing import compare  # late: it needs DuckDB

        delivery, columns = self._delivery, self._delivery.manifest.columns
        if not all(map(delivery.state.holds, shipment.old)):
            raise DriftError("the rows that it was given are past retention.")
        difference = compare(delivery.rewriter, shipment.old, shipment.new, columns, shipment.area)
        if difference.removed:
            by = replace(self._target, columns=self._telling(difference, shipment))
            plain = [column.source.name for column in by.columns if _is_plain(column)]
            keys = list(map(by.column, difference.keys(plain)))
            most = _MOST_REMOVED * delivery.rows if delivery.ours == EVERYTHING else math.inf
            if not (by.columns and (shipment.is_afresh or (keys and difference.removed <= most))):
                raise DriftError("the rows to replace cannot be found by their values.")
            rows = partial(difference.tables, "removed")
            with self._sending(
                by, [Load(self._numbered.claim(self._spare + 1), rows, keys)]
            ) as sent:
                [name] = sent
            self.removal = Removal(name, difference.removed, by.columns, keys, shipment.is_afresh)
        self.sent += difference.added
        return [partial(difference.tables, "added")] if difference.added else []

    def _telling(self, difference: "Difference", shipment: Shipment) -> list[Column]:
        """The columns by which a copy of a removed row is known."""
        target, manifest = self._target, self._delivery.manifest
        # A value that has changed its type may be spelled in another way there.
        names = difference.unchanged
        if shipment.is_afresh and manifest.border:
            # A column that was not loaded yet has its default there, and NULL in the lake.
            names = difference.with_values(names) or names
            for key in self._unique_keys(difference, names):
                identity = {name.lower() for name in (*key, manifest.border.key.name)}
                found = [name for name in names if name.lower() in identity]
                if len(found) == len(identity):
                    names = found
                    break
        return list(filter(target.database.compares, map(target.column, names)))

    def _unique_keys(
        self, difference: "Difference", names: Sequence[str]
    ) -> Iterator[Sequence[str]]:
        """The keys by which a copy of a removed row is known even if it was edited."""
        given, primary_key = self._delivery.given, self._delivery.manifest.primary_key
        if primary_key and given and given.primary_key == primary_key:
            yield primary_key
        for key in self._keys.identifying:
            columns = [column.source.name for column in key.columns]
            if key.is_unique and set(columns) <= set(names) and not difference.has_nulls(columns):
                yield columns

    def _sending(
        self, target: Target, loads: Sequence[Load]
    ) -> AbstractContextManager[Iterator[Name]]:
        delivery = self._delivery
        return sending(target, self._numbered, loads, delivery.options.workers, delivery.control)


def _joined(sources: Sequence[Source]) -> Iterator[pa.Table]:
    for source in sources:
        yield from source()


def _is_plain(column: Column) -> bool:
    return column.declared.family != "other" or column.declared.sql == "uuid"
