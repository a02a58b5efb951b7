"""The session that exports a PostgreSQL snapshot, and finds types and fingerprints under it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial

import psycopg2
from psycopg2 import extensions

from seg_assets.core.catalogue import SourceTable
from seg_assets.core.errors import LoadError, RejectedError
from seg_assets.core.plan import Key
from seg_assets.core.protocols import Tally, View
from seg_assets.sources.database.decimals import places_left, resolve_scales
from seg_assets.sources.database.postgres import catalog
from seg_assets.sources.database.postgres.link import PostgresLink
from seg_assets.sources.database.postgres.page_survey import ExtraConnections, tally_sql
from seg_assets.sources.database.postgres.swap_detection import (
    check_unchanged,
    definitions_behind,
    oid_array,
)
from seg_assets.sources.database.postgres.types import column_of, time_or_text
from seg_assets.sources.database.session import (
    SELECTS_AT_ONCE,
    ProofRules,
    Session,
    SqlColumn,
    TableFacts,
    match_table,
    tallies_of,
)
from seg_assets.sources.database.settings import DatabaseSource
from seg_assets.sources.database.snapshot import ConnectionSpec, TypeHints
from seg_assets.sources.database.view import DatabaseView
from seg_assets.sql.clock import reads_clock
from seg_assets.sql.convert import types_setting
from seg_assets.sql.dialect import POSTGRES
from seg_assets.sql.postgres import address_of
from seg_assets.sql.predicates import NEVER, flag
from seg_assets.sql.types import MAX_PRECISION

_PAGE_RANGES_SINCE = 140_000
_HASHED_LISTS_SINCE = 140_000  # before, each row was compared with every item of a list
_SAMPLED_PAGES = 256


@dataclass(frozen=True)
class _Family:
    """A table with its partitions and the tables that inherit from it."""

    files: tuple[tuple[int, int], ...]
    """The id and the file of each table that holds rows."""
    on_heap: bool


class PostgresSession(Session):
    """The connection that exports a PostgreSQL snapshot, and keeps it alive for the workers."""

    link: PostgresLink
    dialect = POSTGRES
    is_isolated = True
    _extra: ExtraConnections | None = None
    consistency = "one instant: all workers read one PostgreSQL snapshot."

    def __init__(self, spec: ConnectionSpec) -> None:
        name, max_parallel = spec.name, spec.max_parallel
        url, zone, now = spec.url, spec.zone, spec.now
        address = address_of(url)
        link = PostgresLink(
            name=name,
            max_parallel=max_parallel,
            address=address,
            zone=zone.key,
            waits=spec.waits,
        )
        super().__init__(link, zone)
        for times in (extensions.PYDATE, extensions.PYDATETIME, extensions.PYDATETIMETZ):
            caster = extensions.new_type(times.values, times.name, partial(time_or_text, times))
            extensions.register_type(caster, self.connection)
        with self._locked():
            [(snapshot, self.horizon)] = link.rows(self.connection, catalog.SNAPSHOT)
            [(standby, self._has_citus)] = link.rows(self.connection, catalog.SERVER)
            link.rows(self.connection, "SAVEPOINT unlocked")
        self.lists_proofs = self.connection.server_version >= _HASHED_LISTS_SINCE
        pooled = self.connection.identity is None
        self.link = replace(link, snapshot=snapshot, standby=standby, pooled=pooled)
        instant = f"({POSTGRES.time(now)})"
        self.pinned_clock = {
            **dict.fromkeys(("now()", "current_timestamp", "transaction_timestamp()"), instant),
            **dict.fromkeys(("statement_timestamp()", "clock_timestamp()"), instant),
            "current_date": f"({instant}::date)",
            "localtimestamp": f"({instant}::timestamp)",
        }

    def view(self, source: DatabaseSource, hints: TypeHints) -> View:
        # Give up the locks of the run's earlier tables, so that `pg_locks` shows only this one's.
        with self._locked():
            self.link.rows(self.connection, "ROLLBACK TO unlocked")
            self.link = replace(self.link, checked=frozenset())
        return DatabaseView.of(self, source, hints)

    def check_unchanged(self, sql: str) -> None:
        with self.using() as connection:
            locked = check_unchanged(partial(self.link.rows, connection), sql, self.link.checked)
            self.link = replace(self.link, checked=locked)

    def tables(self) -> Sequence[tuple[str, str, bool]]:
        return self.rows(catalog.TABLES)

    def catalogue(self, wants_schema: Callable[[str], bool]) -> list[SourceTable]:
        tables = []
        for schema, table, is_visible, kind, key, comments in self.rows(catalog.CATALOGUE):
            columns = dict(comments or {})
            comment = columns.pop("", None)
            tables.append(
                SourceTable(schema, table, is_visible, kind, tuple(key), comment, columns)
            )
        return tables

    def table(self, name: str) -> TableFacts:
        schema, table, _ = match_table(name, self.tables())
        alias = POSTGRES.quote(table)
        quoted = f"{POSTGRES.quote(schema)}.{alias}"
        self.rows(f"SELECT FROM {quoted} LIMIT 0")  # takes the lock
        members = self.rows(catalog.FAMILY.format(table=POSTGRES.text(quoted)))
        indexes = self.rows(catalog.INDEXES.format(table=POSTGRES.text(quoted)))
        granted = self.rows(catalog.GRANTED_COLUMNS.format(table=POSTGRES.text(quoted)))
        family = _Family(
            tuple(sorted((oid, file) for oid, kind, file, *_ in members if kind != "p")),
            on_heap=all(heap for *_, heap, _ in members)
            and not self._sharded(oid for oid, *_ in members)
            and self._may_read_system_columns(quoted),
        )
        paged = family.on_heap and self.connection.server_version >= _PAGE_RANGES_SINCE
        inherited = len(members) > 1 and all(kind != "p" for _, kind, *_ in members)
        return TableFacts(
            quoted,
            alias,
            unique_key=next((tuple(c) for unique, c in indexes if unique and not inherited), ()),
            indexed=frozenset(columns[0] for _, columns in indexes),
            row_id=Key("ctid", (f"{alias}.ctid",), "position", indexed=True) if paged else None,
            row_id_unique=len(members) == 1,
            pages=max(member[4] or 0 for member in members) if paged else None,
            is_stored=members[0][6],
            selectable=()
            if all(allowed for _, allowed in granted)
            else tuple(column for column, allowed in granted if allowed),
            handle=family,
        )

    def describe(self, select: str, origin: str) -> list[SqlColumn]:
        with self.using() as connection:
            cursor = connection.cursor()
            cursor.execute(f"SELECT {select} FROM {origin} LIMIT 0")
            return [column_of(described) for described in cursor.description]

    def resolve_types(
        self, columns: Sequence[SqlColumn], body: str, hints: TypeHints
    ) -> list[SqlColumn]:
        return resolve_scales(columns, hints, lambda c, least: self._scale(c, body, least))

    def proof_rules(
        self, columns: Sequence[SqlColumn], table: TableFacts | None, body: str
    ) -> ProofRules:
        hidden = definitions_behind(self.rows, body, self.link.checked)
        proof, epoch = self._proof(columns, table)
        return ProofRules(
            proof,
            epoch + self.link.encoding_of(self.connection),
            shareable=not any(map(reads_clock, [body, *hidden])),
            consistency=self._weaker_consistency(),
            warnings=self._row_security_warnings(body),
        )

    def _proof(self, columns: Sequence[SqlColumn], table: TableFacts | None) -> tuple[str, str]:
        """The SQL for a row's proof, and the epoch within which proofs compare."""
        if (
            table is None
            or not table.handle.on_heap
            or self.rows(catalog.CATALOGUE_DEPENDENT_TYPES.format(table=POSTGRES.text(table.name)))
        ):
            row = ", ".join(column.sent for column in columns)
            return f'hashtextextended(ROW({row})::text COLLATE "C", 0)', ""
        alias, files, name = table.alias, table.handle.files, POSTGRES.text(table.name)
        [epoch] = self.rows(catalog.EPOCH.format(table=name))
        members = oid_array(oid for oid, _ in files)
        # What sets a partition apart is in the proof and not in the epoch, so that a new one leaves
        # the others alone.
        seed = "0"
        if len(files) > 1:
            seed = f"{alias}.tableoid::int8 << 31 | pg_relation_filenode({alias}.tableoid)::int8"
            files = ()
        if layouts := self.rows(catalog.CHILD_LAYOUTS.format(table=name, members=members)):
            cases = " ".join(
                f"WHEN {alias}.tableoid = ANY({oid_array(oids)}) THEN {layout}"
                for layout, oids in layouts
            )
            seed = f"({seed}) # CASE {cases} ELSE 0 END"
        proof = f"hashtidextended({alias}.ctid, hash_array_extended(ARRAY[{alias}.xmin], {seed}))"
        return proof, repr((epoch, files, self.zone.key))

    def _weaker_consistency(self) -> str | None:
        """What a run sees of rows on other servers, outside the snapshot."""
        if sharded := self._sharded(self.link.checked):
            cause = f"Citus has no snapshot across the shards of {sharded[0]}"
        elif foreign := self.rows(catalog.FOREIGN.format(relations=oid_array(self.link.checked))):
            cause = f"{foreign[0][0]} is a foreign table, which has no shared snapshot"
        else:
            return None
        return f"each segment at a moment of its own, checked by its row count: {cause}."

    def _sharded(self, relations: Iterable[int]) -> list[str]:
        query = catalog.CITUS_SHARDED.format(relations=oid_array(relations))
        return [name for (name,) in self.rows(query)] if self._has_citus else []

    def _row_security_warnings(self, body: str) -> tuple[str, ...]:
        query = catalog.WITH_ROW_SECURITY.format(relations=oid_array(self.link.checked))
        if not (tables := [name for (name,) in self.rows(query)]):
            return ()
        try:
            # With this off, the server refuses a query that a policy would filter.
            self.rows(
                f"SAVEPOINT probe; SET LOCAL row_security = off; SELECT FROM {body} LIMIT 0; "
                "ROLLBACK TO probe"
            )
        except RejectedError:
            return (
                f"row security on {', '.join(tables)} may hide rows from this role, and only the "
                "rows that it shows are loaded. To load all, use a role with BYPASSRLS.",
            )
        return ()

    def select_list(
        self, columns: Sequence[SqlColumn], label: str | None, proof: str | None
    ) -> str:
        return f"{super().select_list(columns, label, proof)}, {proof}"

    def wants_proof(self, asked: bool) -> bool:
        return asked

    def tally(
        self, parts: Sequence[tuple[str, str]], columns: Sequence[SqlColumn], proof: str | None
    ) -> dict[int, Tally]:
        tallies = super().tally(parts, columns, proof)
        self.check_unchanged(" ".join(sql for part in parts for sql in part))
        return tallies

    def tally_pages(
        self,
        parts: Sequence[tuple[str, str]],
        proof: str | None,
        recent: tuple[int, str] | None,
        connections: int,
    ) -> dict[int, Tally]:
        selects = [tally_sql(label, body, proof or "0", recent) for label, body in parts]
        connections = 1 if self.link.pooled else min(connections, len(selects))
        rows = []
        for at in range(0, len(selects), step := SELECTS_AT_ONCE * connections):
            shares = (selects[at + n : at + step : connections] for n in range(connections))
            self._extra = ExtraConnections(self.link, self.pause)
            rows += self._extra.run(self.scan, [" UNION ALL ".join(s) for s in shares if s])
        self.check_unchanged(" ".join(selects))
        return tallies_of(rows, is_proved=bool(proof))

    def written_since(self, alias: str, transaction: int) -> str:
        if transaction == self.horizon:
            return NEVER
        # A row keeps 32 bits of its transaction, so a very old one seems to be in the future.
        # As an oid, which has no sign, its age is the greatest. That takes one comparison.
        return f"age({alias}.xmin)::oid <= (SELECT age('{transaction % 2**32}'::xid)::oid)"

    def sampled_share(self, table: TableFacts, condition: str) -> float:
        percent = min(100 * _SAMPLED_PAGES / (table.pages or 1), 100)
        sample = f"{table.name} TABLESAMPLE SYSTEM ({percent:f}) REPEATABLE (0)"
        [(share,)] = self.rows(f"SELECT avg({flag(condition)}) FROM {sample}")
        return float(share or 0)

    def free_connections(self) -> int | None:
        return int(self.rows(catalog.FREE_CONNECTIONS)[0][0])

    def interrupt(self) -> None:
        with suppress(psycopg2.Error):
            self.connection.cancel()
        if self._extra:
            self._extra.interrupt()

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        self.link.rows(self.connection, "SAVEPOINT guard")
        try:
            yield
        except BaseException:
            if not self.connection.closed:
                self.link.rows(self.connection, "ROLLBACK TO guard; RELEASE guard")
            raise
        self.link.rows(self.connection, "RELEASE guard")

    def _may_read_system_columns(self, table: str) -> bool:
        try:
            self.rows(f"SELECT hashtidextended(ctid, 0), xmin FROM {table} LIMIT 0")
        except RejectedError:
            return False
        return True

    def _scale(self, column: SqlColumn, body: str, least: int) -> int:
        """The scale that holds a numeric column's values: at least `least`, if that fits."""
        value = f"nullif({column.sent}, 'NaN')"
        [(scale, largest)] = self.scan(f"SELECT max(scale({value})), max(abs({value})) FROM {body}")
        room = places_left(largest)
        if (scale or 0) > room:  # the last places may all be zeros
            [(scale,)] = self.scan(f"SELECT max(scale(trim_scale({value}))) FROM {body}")
        if (scale or 0) > room:
            raise LoadError(
                f"column {column.name} needs {MAX_PRECISION - room + scale} digits, and a Delta "
                f"decimal has {MAX_PRECISION}. Load it with {types_setting(column.name, 'text')}, "
                "or round it in a `query`."
            )
        return max(int(scale or 0), min(least, room))
