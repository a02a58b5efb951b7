"""Turn a source's `table`, `query`, `join`, `where` and `columns` into SQL.

A join that adds no column only filters. It is written with EXISTS, so it multiplies no row.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from hashlib import sha256
from typing import Self

from seg_assets.core.errors import ConfigError, RejectedError, blaming, match_name
from seg_assets.core.secrets import remember
from seg_assets.schema.column_rules import ColumnRules
from seg_assets.sources.database.session import Session, SqlColumn, TableFacts
from seg_assets.sources.database.settings import DatabaseSource
from seg_assets.sources.database.snapshot import TypeHints
from seg_assets.sql.clock import pin_clock
from seg_assets.sql.predicates import ALWAYS, all_of, enclosed

QUERY_ALIAS = "source"
_CLOSING_SEMICOLON = re.compile(r""";+(\s*--[^\n'"`]*+)*$""")


@dataclass(frozen=True)
class Relation:
    """The rows that a source selects: its columns, and the SQL that follows FROM.

    The partner is the table of the source's `join`.
    """

    origin: str
    """The source's table, or its query with an alias."""
    table: TableFacts | None
    origin_columns: tuple[SqlColumn, ...]
    """All columns of `origin`."""
    columns: tuple[SqlColumn, ...] = ()
    """The columns that are read."""
    selected: tuple[str, ...] = ()
    """The names of those, and of the ones that the column rules leave unread."""
    rules: ColumnRules = field(default_factory=ColumnRules)
    where: str = ALWAYS
    partner: TableFacts | None = None
    partner_columns: tuple[SqlColumn, ...] = ()
    on: str = ALWAYS
    only_filters: bool = False
    """There is a join, and no column of the partner is loaded."""

    @classmethod
    def of(cls, source: DatabaseSource, session: Session, hints: TypeHints) -> Self:
        """Look up the source's tables and columns, and have the server check its SQL."""

        def user_sql(sql: str) -> str:
            return enclosed(pinned(sql, session))

        if source.query:
            origin = f"{session.subquery(pinned(source.query, session))} {QUERY_ALIAS}"
            with blaming("source.query"):
                described = session.describe(f"{QUERY_ALIAS}.*", origin)
                relation = cls(origin, None, qualified(session, QUERY_ALIAS, described))
        else:
            with blaming("source.table"):
                table = session.table(source.table or "")
                origin_columns = qualified(session, table.alias, session.columns_of(table))
                relation = cls(table.name, table, origin_columns)
        if source.join:
            with blaming("source.join.table"):
                partner = session.table(source.join.table)
                if partner.alias == table.alias:
                    raise ConfigError(
                        f"both sides of the join are named {table.alias}. Write the join in a "
                        "`query`, with an alias for each."
                    )
                partner_columns = qualified(session, partner.alias, session.columns_of(partner))
            on = user_sql(source.join.condition)
            relation = replace(relation, partner=partner, partner_columns=partner_columns, on=on)
            with blaming("source.join.condition"):
                relation.check(session, ALWAYS)
        if source.where:
            relation = replace(relation, where=user_sql(source.where))
            with blaming("source.where"):
                relation.check(session, ALWAYS)
        session.check_unchanged(relation.pairs())
        with blaming("source.columns" if source.columns else "source"):
            if source.columns:
                columns = tuple(map(relation.column, source.columns))
                selected = tuple(column.name for column in columns)
            else:
                columns, selected = relation._default_columns(session, hints.rules)
            _check_distinct(selected, hints.rules)
        only_filters = relation.partner is not None and set(columns) <= set(relation.origin_columns)
        return replace(relation, only_filters=only_filters)._reading(columns, selected, hints)

    @classmethod
    def whole(cls, table: TableFacts, columns: tuple[SqlColumn, ...], hints: TypeHints) -> Self:
        """All of a table whose columns are known."""
        selected = tuple(column.name for column in columns)
        with blaming("source"):
            _check_distinct(selected, hints.rules)
        return cls(table.name, table, columns)._reading(columns, selected, hints)

    def _reading(
        self, columns: tuple[SqlColumn, ...], selected: tuple[str, ...], hints: TypeHints
    ) -> Self:
        asked = set(hints.asked_of(selected))
        columns = tuple(column for column in columns if column.name in asked)
        return replace(self, columns=columns, selected=selected, rules=hints.rules)

    @property
    def salt(self) -> str:
        """The secret for proofs that are made from values, if a column is hashed.

        With a row's other columns at hand, a plain proof would confirm a guess at that one.
        """
        if not any(self.rules.mask_of(column.name) for column in self.columns):
            return ""
        remember(salt := sha256(f"proofs {self.rules.mask_key}".encode()).hexdigest()[:32])
        return salt

    def _default_columns(
        self, session: Session, rules: ColumnRules
    ) -> tuple[tuple[SqlColumn, ...], tuple[str, ...]]:
        """The columns of SELECT *, which omits invisible ones, and their names.

        One that is not read needs no grant, if the catalogue tells of it. Then it has only a name.
        """
        if not (self.table and self.table.selectable):
            return self.origin_columns, tuple(column.name for column in self.origin_columns)
        every = self.table.all_columns
        if every and set(filter(rules.reads, every)) <= set(self.table.selectable):
            return self.origin_columns, every
        try:
            described = session.describe(f"{self.table.alias}.*", self.table.name)
        except RejectedError as error:
            raise RejectedError(
                f"{str(error).rstrip('.')}. Only some columns are granted, so list those to load "
                f"in `columns`: {', '.join(self.table.selectable)}."
            ) from None
        return qualified(session, self.table.alias, described), tuple(c.name for c in described)

    @property
    def joined(self) -> str:
        """The FROM clause with a plain join, in which the columns of both sides can be named."""
        return (
            f"{self.origin} JOIN {self.partner.name} ON {self.on}" if self.partner else self.origin
        )

    @property
    def sole_table(self) -> TableFacts | None:
        """The source's table, if each loaded row is exactly one of its rows."""
        return self.table if self.partner is None or self.only_filters else None

    def body(self, condition: str = ALWAYS) -> str:
        """What follows FROM to select the rows to load that match a condition on their columns."""
        if not self.only_filters:
            return self.pairs(condition)
        return f"{self.origin} WHERE {all_of(self.has_partner(ALWAYS), condition)}"

    def pairs(self, condition: str = ALWAYS) -> str:
        """What follows FROM to select a row for each matching row of the partner."""
        return f"{self.joined} WHERE {all_of(self.where, condition)}"

    def has_partner(self, condition: str) -> str:
        assert self.partner
        matching = all_of(self.on, self.where, condition)
        return f"EXISTS (SELECT 1 FROM {self.partner.name} WHERE {matching})"

    def check(self, session: Session, condition: str) -> None:
        """Have the server check a condition on the plain join, where an ambiguous name fails."""
        with self._hinting_at_quotes():
            session.rows(f"SELECT 1 FROM {self.pairs(all_of(condition, '1 = 0'))}")

    @contextmanager
    def _hinting_at_quotes(self) -> Iterator[None]:
        """Explain a refusal that comes from PostgreSQL's folding of names to lower case."""
        try:
            yield
        except RejectedError as error:
            mentioned = set(re.findall(r"\w+", str(error).partition(". ")[0])[1:])
            parts = (part for name in self.names() for part in name.split("."))
            name = next((p for p in parts if p not in mentioned and p.lower() in mentioned), None)
            if name is None or not re.search("does not exist|FROM-clause", str(error)):
                raise
            raise RejectedError(
                f"{str(error).rstrip('.')}. A name without quotes is read in lower case: "
                f'write "{name}".'
            ) from None

    def names(self) -> dict[str, SqlColumn]:
        """The columns, by each way to name them. A bare name prefers the source's table."""
        by_name: dict[str, SqlColumn] = {}
        for facts, columns in (
            (self.partner, self.partner_columns),
            (self.table, self.origin_columns),
        ):
            prefix = (
                facts.alias[1:-1] if facts and facts.alias[0] in '"`[' else facts and facts.alias
            )
            by_name |= {f"{prefix}.{column.name}": column for column in columns if prefix}
            by_name |= {column.name: column for column in columns}
        return by_name

    def column(self, name: str) -> SqlColumn:
        names = self.names()
        bare = [known for known, column in names.items() if "." in name or known == column.name]
        table, dot, _ = name.rpartition(".")
        if dot and self.table and not any(n.lower().startswith(f"{table.lower()}.") for n in names):
            raise ConfigError(f"{table} is not the source's table. Add a `join` to it.")
        if "," in name and name not in names:
            raise ConfigError(f"there is no column {name}. Write several as a list: [{name}].")
        return names[match_name(name, bare, "column")]


def pinned(sql: str, session: Session) -> str:
    """A user's SQL with the run's `now`, and without a closing semicolon."""
    return pin_clock(
        _CLOSING_SEMICOLON.sub("", sql.strip()), session.dialect.name, session.pinned_clock
    )


def qualified(session: Session, alias: str, described: list[SqlColumn]) -> tuple[SqlColumn, ...]:
    return tuple(c.at(f"{alias}.{session.dialect.quote(c.name)}") for c in described)


def _check_distinct(names: tuple[str, ...], rules: ColumnRules) -> None:
    seen: set[str] = set()
    for name in filter(lambda name: rules.name_of(name) is not None, names):
        if name.lower() in seen:
            raise ConfigError(
                f"two columns are named {name}, and a Delta table ignores letter case. "
                "Pick one with `columns`, or rename one in a `query`."
            )
        seen.add(name.lower())
    if not names:
        raise ConfigError("the source has no columns. Name another table.")
