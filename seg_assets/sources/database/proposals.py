"""Propose a segmentation for each table of a database, for `init`. It reads few rows."""

from dataclasses import dataclass, field

from seg_assets.core.catalogue import SourceTable
from seg_assets.core.errors import ConfigError, RejectedError
from seg_assets.core.plan import NUMBER_KINDS, TIME_KINDS
from seg_assets.sources.database.generic.session import GenericSession
from seg_assets.sources.database.relation import Relation
from seg_assets.sources.database.session import Session
from seg_assets.sources.database.settings import DatabaseSource
from seg_assets.sql.types import kind_of

MAX_TABLES = 2_000
LARGE = 100_000


@dataclass(frozen=True)
class Proposal:
    """A table's proposed segmentation, and the reason, which `init` writes as a comment."""

    table: str
    why: str
    segmentation: dict[str, str] = field(default_factory=lambda: {"type": "auto"})
    usable: bool = True


def segmentation_for(session: Session, source: SourceTable) -> dict[str, str] | None:
    """A segmentation for a table that `auto` could not split. Few tables cost a query."""
    has_positions = source.kind != "view" and session.dialect.name in ("postgres", "sqlite")
    if source.primary_key or (has_positions and not isinstance(session, GenericSession)):
        return None
    segmentation = _proposal(session, source.reference).segmentation
    return None if segmentation["type"] == "auto" else segmentation


def propose(session: Session) -> list[Proposal]:
    # Those that need no schema before their name come first.
    tables = sorted(session.tables(), key=lambda table: (not table[2], *table[:2]))
    # Where the URL names a database among many, as in MySQL, the others are not meant.
    if session.dialect.name != "postgres":
        tables = [table for table in tables if table[2]]
    if len(tables) > MAX_TABLES:
        raise ConfigError(
            f"the database has over {MAX_TABLES:,} tables. Run `seg-assets init` with no URL, and "
            "name the ones that you need."
        )
    return [
        _proposal(session, name if is_visible else f"{schema}.{name}")
        for schema, name, is_visible in tables
    ]


def _proposal(session: Session, table: str) -> Proposal:
    try:
        relation = Relation.of(DatabaseSource(connection="", table=table), session)
        facts = relation.table
        assert facts
        if not facts.is_stored:
            return Proposal(
                table, "A view or a partition, whose rows are in another table.", usable=False
            )
        rows = None if isinstance(session, GenericSession) else _capped_count(session, facts.name)
    except (ConfigError, RejectedError) as error:
        return Proposal(table, f"It cannot be read as it is: {error}", usable=False)
    if rows is not None and rows <= LARGE:
        return Proposal(
            table, f"With {rows:,} {'row' if rows == 1 else 'rows'}, it needs no tuning."
        )
    size = "" if rows is None else f"Over {LARGE:,} rows. "
    kinds = {column.name: kind_of(column.type) for column in relation.columns}
    dates = [name for name, kind in kinds.items() if kind in TIME_KINDS]
    if column := next((name for name in dates if name in facts.indexed), None):
        why = f"{column} is a date with an index, so each quarter is a segment."
        return Proposal(table, size + why, {"type": "range", "column": column})
    if facts.row_id or facts.unique_key:
        by = (
            "pages"
            if facts.pages is not None
            else f"ranges of {', '.join(facts.unique_key) or 'rowid'}"
        )
        return Proposal(table, f"{size}No date has an index, so it is split evenly, by {by}.")
    numbers = sorted(
        (n for n in kinds if kinds[n] in NUMBER_KINDS), key=lambda n: n not in facts.indexed
    )
    if column := next(iter(dates + numbers), None):
        why = f"It has no key, so it is split by ranges of {column}."
        return Proposal(table, size + why, {"type": "range", "column": column})
    return Proposal(table, f"{size}It has no key, date or number, so it is one segment.")


def _capped_count(session: Session, table: str) -> int:
    """A table's row count, up to one more than LARGE."""
    return int(
        session.rows(f"SELECT COUNT(*) FROM (SELECT 1 FROM {table} LIMIT {LARGE + 1}) t")[0][0]
    )
