"""Choose a segmentation for a table that a database has listed. It reads few rows."""

from seg_assets.core.catalogue import SourceTable
from seg_assets.core.errors import ConfigError, RejectedError
from seg_assets.core.plan import NUMBER_KINDS, TIME_KINDS
from seg_assets.sources.database.generic.session import GenericSession
from seg_assets.sources.database.relation import Relation
from seg_assets.sources.database.session import Session
from seg_assets.sources.database.settings import DatabaseSource
from seg_assets.sources.database.snapshot import TypeHints
from seg_assets.sql.types import kind_of

LARGE = 100_000


def segmentation_for(session: Session, source: SourceTable) -> dict[str, str] | None:
    """A segmentation for a table that `auto` could not split. Few tables cost a query."""
    has_positions = source.kind != "view" and session.dialect.name in ("postgres", "sqlite")
    if source.primary_key or (has_positions and not isinstance(session, GenericSession)):
        return None
    try:
        column = _column_to_split(session, source.reference)
    except (ConfigError, RejectedError):  # its load will say why it cannot be read
        return None
    return {"type": "range", "column": column} if column else None


def _column_to_split(session: Session, table: str) -> str | None:
    relation = Relation.of(DatabaseSource(connection="", table=table), session, TypeHints())
    facts = relation.table
    assert facts
    if not facts.is_stored:
        return None
    if not isinstance(session, GenericSession) and _capped_count(session, facts.name) <= LARGE:
        return None
    kinds = {column.name: kind_of(column.type) for column in relation.columns}
    dates = [name for name, kind in kinds.items() if kind in TIME_KINDS]
    if column := next((name for name in dates if name in facts.indexed), None):
        return column
    if facts.row_id or facts.unique_key:
        return None
    numbers = sorted(
        (n for n in kinds if kinds[n] in NUMBER_KINDS), key=lambda n: n not in facts.indexed
    )
    return next(iter(dates + numbers), None)


def _capped_count(session: Session, table: str) -> int:
    """A table's row count, up to one more than LARGE."""
    return int(
        session.rows(f"SELECT COUNT(*) FROM (SELECT 1 FROM {table} LIMIT {LARGE + 1}) t")[0][0]
    )
