"""Survey and read small PostgreSQL tables many at a time, since their cost is in round trips.

Each step takes its locks, checks for swaps and gives the locks up again. It waits for no lock, and
reports no error: a table that a batch does not serve is served alone, with a message of its own.
"""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from seg_assets.core.protocols import Tally
from seg_assets.schema.column_rules import ColumnRules
from seg_assets.sources.database.decimals import places_left
from seg_assets.sources.database.postgres import catalog
from seg_assets.sources.database.postgres.facts import Catalogued, look_up
from seg_assets.sources.database.postgres.swap_detection import RunQuery, check_unchanged, oid_array
from seg_assets.sources.database.postgres.types import column_of_attribute
from seg_assets.sources.database.relation import qualified
from seg_assets.sources.database.session import TABLES_AT_ONCE, ProofRules, SqlColumn, TableFacts
from seg_assets.sources.database.settings import DatabaseSource
from seg_assets.sql.clock import reads_clock

if TYPE_CHECKING:
    from seg_assets.sources.database.postgres.session import PostgresSession

_MOST_PAGES = 128  # `auto` splits a table with more
_PAGES_AT_ONCE = 2048
_MOST_TEXT_BYTES = 4 * 2**20  # compressed values may be far larger than their pages
_READ_AHEAD = 8
"""A read takes in this many further tables for each one that has just been read in a row."""


@dataclass
class SmallTable:
    """A table that a batch has surveyed."""

    facts: TableFacts
    all_columns: tuple[SqlColumn, ...]
    columns: tuple[SqlColumn, ...]
    """Those that the column rules read."""
    rules: ProofRules
    pages: int
    tally: Tally
    scales: dict[str, tuple[int, int]]
    """For each decimal of no fixed scale, the places that its values have and may have."""
    text: str | None = None
    """Its rows with their proofs, in the format of COPY, between their read and their use."""
    was_fetched: bool = False
    was_read: bool = False


class Batches:
    """The small tables among a snapshot's sources. Several threads may use it."""

    def __init__(
        self,
        session: "PostgresSession",
        sources: Sequence[DatabaseSource],
        rules: Sequence[ColumnRules] = (),
    ) -> None:
        self._session, self._lock = session, threading.Lock()
        self._rules = dict(zip(map(id, sources), rules, strict=False))
        self._coming = {
            id(source): source
            for source in sources
            if source.table and not (source.columns or source.where or source.join)
        }
        self._surveyed: dict[int, SmallTable] = {}
        self._read_in_a_row = 0

    def surveyed(self, source: DatabaseSource) -> SmallTable | None:
        """The source's table if it is small. The first call surveys the next ones too."""
        if id(source) not in self._surveyed:
            with self._lock:
                # A table that is not there says so without waiting for a slot.
                if id(source) in self._coming and self._session.names.get(source.table or ""):
                    keys = _starting_at(id(source), list(self._coming))[:TABLES_AT_ONCE]
                    batch = [s for key in keys if (s := self._coming.pop(key, None))]
                    if len(batch) > 1:
                        self._survey_batch(batch)
        return self._surveyed.get(id(source))

    def text_of(self, source: DatabaseSource, table: SmallTable) -> str | None:
        """The table's rows, once. While table after table is read, the next are fetched too."""
        if table.text is None:
            with self._lock:
                if not table.was_fetched:
                    self._fetch_from(source, table)
        self._read_in_a_row += 1
        text, table.text, table.was_read = table.text, None, True
        return text

    def done_with(self, source: DatabaseSource) -> None:
        self._coming.pop(id(source), None)
        table = self._surveyed.pop(id(source), None)
        if table and table.tally.rows and not table.was_read:
            self._read_in_a_row = 0

    def _survey_batch(self, sources: Sequence[DatabaseSource]) -> None:
        session = self._session
        places = {id(s): place for s in sources if (place := session.names.get(s.table or ""))}
        oids = oid_array(session.oids[place] for place in places.values())
        session.try_briefly(lambda run: self._survey(run, places, oids))

    def _survey(self, run: RunQuery, places: dict[int, tuple[str, str]], oids: str) -> None:
        session = self._session
        small = catalog.IS_SMALL.format(relations=oids, pages=_MOST_PAGES)
        found = {(t.schema, t.table): t for t in look_up(run, small)}
        sharded = session.sharded(run, [t.members[0].oid for t in found.values()])
        tables = {
            key: table
            for key, place in places.items()
            if place in found and found[place].members[0].oid not in sharded
            if (table := self._unsurveyed(run, found[place], self._rules.get(key, ColumnRules())))
        }
        if not tables:
            return
        selects = [_survey_sql(*item) for item in enumerate(tables.values())]
        for (key, table), (_, rows, proof, *measures) in zip(
            tables.items(), sorted(self._checked(run, selects)), strict=True
        ):
            table.tally = Tally(0).plus(rows, int(proof or 0))
            names = (column.name for column in table.columns if column.unresolved)
            for name, scale, largest in zip(names, *measures, strict=True):
                table.scales[name] = scale or 0, places_left(largest and Decimal(largest))
            if all(scale <= room for scale, room in table.scales.values()):
                self._surveyed[key] = table

    def _unsurveyed(
        self, run: RunQuery, found: Catalogued, column_rules: ColumnRules
    ) -> SmallTable | None:
        """None if the table turns out to need more care than a batch takes."""
        session, pages = self._session, found.members[0].pages or 0
        if not (
            len(found.members) == 1
            and pages <= _MOST_PAGES
            and found.is_proved_by_place
            and found.attributes
            and all(attribute.type for attribute in found.attributes)
        ):
            return None
        facts = found.facts(session.connection.server_version)
        described = [column_of_attribute(a.name, a.type or 0, a.modifier) for a in found.attributes]
        proof, epoch = found.proof_by_place(run, session.zone.key)
        rules = ProofRules(proof, epoch + session.encoding, shareable=not reads_clock(facts.name))
        columns = qualified(session, facts.alias, described)
        read = tuple(column for column in columns if column_rules.reads(column.name))
        return SmallTable(facts, columns, read, rules, pages, Tally(0), {})

    def _fetch_from(self, source: DatabaseSource, first: SmallTable) -> None:
        surveyed, batch, pages = dict(self._surveyed), [first], first.pages
        following = (surveyed[key] for key in _starting_at(id(source), list(surveyed))[1:])
        wanted = (table for table in following if table.tally.rows and not table.was_fetched)
        for table in islice(wanted, min(_READ_AHEAD * self._read_in_a_row, TABLES_AT_ONCE - 1)):
            if (pages := pages + table.pages) > _PAGES_AT_ONCE:
                break
            batch.append(table)
        for table in batch:
            table.was_fetched = True

        def fetch(run: RunQuery) -> None:
            for at, text in self._checked(run, [_text_sql(*item) for item in enumerate(batch)]):
                batch[at].text = text

        # In another encoding than the server's, a backslash's byte may be a part of a character.
        if not self._session.encoding:
            self._session.try_briefly(fetch)

    def _checked(self, run: RunQuery, selects: Sequence[str]) -> list[tuple[Any, ...]]:
        rows = run(sql := " UNION ALL ".join(selects))
        check_unchanged(run, sql, self._session.link.checked)
        return rows


def _starting_at(first: int, keys: list[int]) -> list[int]:
    return keys[keys.index(first) :] if first in keys else []


def _survey_sql(label: int, table: SmallTable) -> str:
    values = [f"nullif({column.sent}, 'NaN')" for column in table.columns if column.unresolved]
    scales = ", ".join(f"max(scale({value}))" for value in values)
    largest = ", ".join(f"max(abs({value}))" for value in values)
    return (
        f"SELECT {label}, count(*), sum({table.rules.row_proof}), ARRAY[{scales}]::int[], "
        f"ARRAY[{largest}]::text[] FROM {table.facts.name}"
    )


def _text_sql(label: int, table: SmallTable) -> str:
    fields = ", ".join([*map(_field_sql, table.columns), f"{table.rules.row_proof}::text"])
    line = rf"array_to_string(ARRAY[{fields}], E'\t', '\N') || E'\n'"
    return (
        f"SELECT {label}, CASE WHEN octet_length(lines) <= {_MOST_TEXT_BYTES} THEN lines END "
        f"FROM (SELECT string_agg({line}, '') AS lines FROM {table.facts.name}) t"
    )


def _field_sql(column: SqlColumn) -> str:
    """A value as COPY writes it. A cast would spell some types otherwise, such as char(n)."""
    text = f'concat({column.sent}) COLLATE "C"'
    if column.type == pa.string():
        for escape in (r"\\", r"\t", r"\n", r"\r"):
            text = f"replace({text}, E'{escape}', '{escape}')"
    return f"CASE WHEN num_nulls({column.sent}) = 0 THEN {text} END"
