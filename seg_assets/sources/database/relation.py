"""A source's settings as SQL: its columns, and what follows FROM.

A join that adds no column only filters. It is written with EXISTS, so it multiplies no row.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Self

from seg_assets.core.errors import ConfigError, RejectedError, blaming, match_name
from seg_assets.sources.database.session import Session, SqlColumn, TableFacts
from seg_assets.sources.database.settings import DatabaseSource
from seg_assets.sql.clock import pin_clock
from seg_assets.sql.predicates import ALWAYS, all_of, enclosed

QUERY_ALIAS = "source"
_CLOSING = re.compile(r""";+(\s*--[^\n'"`]*+)*$""")


@dataclass(frozen=True)
class Relation:
    origin: str
    table: TableFacts | None
    own: tuple[SqlColumn, ...]
    columns: tuple[SqlColumn, ...] = ()
    """Those that are loaded."""
    where: str = ALWAYS
    partner: TableFacts | None = None
    partners: tuple[SqlColumn, ...] = ()
    on: str = ALWAYS
    only_filters: bool = False

    @classmethod
    def of(cls, source: DatabaseSource, session: Session) -> Self:
        def users(sql: str) -> str:
            return enclosed(pinned(sql, session))

        if source.query:
            origin = f"{session.subquery(pinned(source.query, session))} {QUERY_ALIAS}"
            with blaming("source.query"):
                described = session.describe(f"{QUERY_ALIAS}.*", origin)
                relation = cls(origin, None, _placed(session, QUERY_ALIAS, described))
        else:
            with blaming("source.table"):
                table = session.table(source.table or "")
                own = _placed(session, table.alias, session.columns_of(table))
                relation = cls(table.name, table, own)
        if source.join:
            with blaming("source.join.table"):
                partner = session.table(source.join.table)
                if partner.alias == table.alias:
                    raise ConfigError(
                        f"both sides of the join are named {table.alias}. Write the join in a "
                        "`query`, with an alias for each."
                    )
                partners = _placed(session, partner.alias, session.columns_of(partner))
            on = users(source.join.condition)
            relation = replace(relation, partner=partner, partners=partners, on=on)
            with blaming("source.join.condition"):
                relation.check(session, ALWAYS)
        if source.where:
            relation = replace(relation, where=users(source.where))
            with blaming("source.where"):
                relation.check(session, ALWAYS)
        session.check_unchanged(relation.pairs())
        with blaming("source.columns" if source.columns else "source"):
            columns = tuple(map(relation.column, source.columns)) or relation._default_columns(
                session
            )
            _check_distinct(columns)
        only_filters = relation.partner is not None and set(columns) <= set(relation.own)
        return replace(relation, columns=columns, only_filters=only_filters)

    def _default_columns(self, session: Session) -> tuple[SqlColumn, ...]:
        """Those of SELECT *, which has no invisible column and needs a grant on all others."""
        if not (self.table and self.table.selectable):
            return self.own
        try:
            described = session.describe(f"{self.table.alias}.*", self.table.name)
        except RejectedError as error:
            raise RejectedError(
                f"{str(error).rstrip('.')}. Only some columns are granted, so list those to load "
                f"in `columns`: {', '.join(self.table.selectable)}."
            ) from None
        return _placed(session, self.table.alias, described)

    @property
    def joined(self) -> str:
        """Where every column of both sides can be named."""
        return (
            f"{self.origin} JOIN {self.partner.name} ON {self.on}" if self.partner else self.origin
        )

    @property
    def sole_table(self) -> TableFacts | None:
        """The table whose rows these are, one for one."""
        return self.table if self.partner is None or self.only_filters else None

    def body(self, condition: str = ALWAYS) -> str:
        """The rows that match a condition on their own columns."""
        if not self.only_filters:
            return self.pairs(condition)
        return f"{self.origin} WHERE {all_of(self.has_partner(ALWAYS), condition)}"

    def pairs(self, condition: str = ALWAYS) -> str:
        """As `body`, with a row for each partner."""
        return f"{self.joined} WHERE {all_of(self.where, condition)}"

    def has_partner(self, condition: str) -> str:
        assert self.partner
        matching = all_of(self.on, self.where, condition)
        return f"EXISTS (SELECT 1 FROM {self.partner.name} WHERE {matching})"

    def check(self, session: Session, condition: str) -> None:
        """On the plain join, where a name that both sides have is an error and not a guess."""
        with self._hinting_at_quotes():
            session.rows(f"SELECT 1 FROM {self.pairs(all_of(condition, '1 = 0'))}")

    @contextmanager
    def _hinting_at_quotes(self) -> Iterator[None]:
        """Explain a refusal that comes from PostgreSQL's folding of names to lower case."""
        try:
            yield
        except RejectedError as error:
            words = set(re.findall(r"\w+", str(error).partition(". ")[0])[1:])
            parts = (part for name in self.names() for part in name.split("."))
            name = next((p for p in parts if p not in words and p.lower() in words), None)
            if name is None or not re.search("does not exist|FROM-clause", str(error)):
                raise
            raise RejectedError(
                f"{str(error).rstrip('.')}. A name without quotes is read in lower case: "
                f'write "{name}".'
            ) from None

    def names(self) -> dict[str, SqlColumn]:
        """Each way to name a column. A bare name means the table's own, if it has one."""
        found: dict[str, SqlColumn] = {}
        for facts, columns in ((self.partner, self.partners), (self.table, self.own)):
            prefix = (
                facts.alias[1:-1] if facts and facts.alias[0] in '"`[' else facts and facts.alias
            )
            found |= {f"{prefix}.{column.name}": column for column in columns if prefix}
            found |= {column.name: column for column in columns}
        return found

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
    return pin_clock(_CLOSING.sub("", sql.strip()), session.dialect.name, session.pinned_clock)


def _placed(session: Session, alias: str, described: list[SqlColumn]) -> tuple[SqlColumn, ...]:
    return tuple(c.at(f"{alias}.{session.dialect.quote(c.name)}") for c in described)


def _check_distinct(columns: tuple[SqlColumn, ...]) -> None:
    seen: set[str] = set()
    for column in columns:
        if column.name.lower() in seen:
            raise ConfigError(
                f"two columns are named {column.name}, and a Delta table ignores letter case. "
                "Pick one with `columns`, or rename one in a `query`."
            )
        seen.add(column.name.lower())
    if not columns:
        raise ConfigError("the source has no columns. Name another table.")
