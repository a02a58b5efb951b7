"""Page ranges beside a segment of recent rows, as SQL.

A new version of a row goes wherever the table has a gap. Set apart by the transaction that wrote
them, such rows leave the page ranges that they land in unchanged.
"""

from collections.abc import Sequence

from seg_assets.core.slices import KeyRange, Recent, Slice
from seg_assets.sql.predicates import NEVER, Predicates, all_of, any_of


def with_recent(
    predicates: Predicates, slices: Sequence[Slice], indexes: Sequence[int], written_since: str
) -> tuple[str, str]:
    """The label and the condition of these slices. The last of all is the recent one."""
    *ranges, recent = slices
    assert isinstance(recent, Recent)
    own, wanted = len(ranges), [index for index in indexes if index < len(ranges)]
    is_recent = all_of(written_since, predicates.union([KeyRange(stop=recent.before)]))
    if not wanted:
        return str(own), is_recent
    label, inside = predicates.label(ranges, wanted), predicates.condition(ranges, wanted)
    if written_since == NEVER:
        return label, inside
    if own in indexes:
        return f"CASE WHEN {is_recent} THEN {own} ELSE {label} END", any_of([is_recent, inside])
    return label, all_of(inside, f"NOT ({is_recent})")
