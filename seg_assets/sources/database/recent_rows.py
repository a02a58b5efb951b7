"""SQL for a PostgreSQL table that is cut into page ranges and one segment of recent rows.

A new version of a row goes wherever the table has a gap. Set apart by the transaction that wrote
them, such rows leave the page ranges that they land in unchanged.
"""

from collections.abc import Sequence

from seg_assets.core.slices import KeyRange, Recent, Slice
from seg_assets.sql.predicates import NEVER, Predicates, all_of


def recent_condition(predicates: Predicates, recent: Recent, written_since: str) -> str:
    return all_of(written_since, predicates.union([KeyRange(stop=recent.before)]))


def with_recent(
    predicates: Predicates, slices: Sequence[Slice], indexes: Sequence[int], written_since: str
) -> tuple[str, str]:
    """The label and the condition for the slices at `indexes`.

    The last slice is `Recent`, and is read alone.
    """
    *ranges, recent = slices
    assert isinstance(recent, Recent)
    is_recent = recent_condition(predicates, recent, written_since)
    if len(ranges) in indexes:
        [index] = indexes
        return str(index), is_recent
    label, inside = predicates.label(ranges, indexes), predicates.condition(ranges, indexes)
    if written_since == NEVER:
        return label, inside
    return label, all_of(inside, f"NOT ({is_recent})")
