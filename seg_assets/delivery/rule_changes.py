"""Prepare a target for rows under other column rules than those that it was last given.

All rows are then sent again, since those outside the perimeter have changed too. Each step here
can be repeated, so a merge that fails after it leaves nothing to undo.
"""

from seg_assets.core.errors import LoadError, RejectedError
from seg_assets.delivery.context import Delivery
from seg_assets.destinations.row_filters import ALL_ROWS
from seg_assets.destinations.target import Target
from seg_assets.lake.records import Manifest
from seg_assets.pipeline.reports import some
from seg_assets.pipeline.rule_change import RuleChange


def change_to_follow(delivery: Delivery, target: Target) -> RuleChange:
    """The change since the last delivery. Others' rows outside the perimeter never give way."""
    published = delivery.published
    before = delivery.last_delivered or published
    change = RuleChange.between(before.rules, published.rules, before.columns)
    is_shared = change and target.exists and delivery.perimeter != ALL_ROWS
    if not (is_shared and target.count(ALL_ROWS) > before.rows):
        return change
    if any(change.name_of(name) for name in change.outcomes if change.touches(name)):
        raise LoadError(
            f"new column rules need all rows of {target.name} replaced, and some of those are not "
            "this table's. Move them, or name another `table`."
        )
    delivery.warn(
        f"{target.name} has others' rows too, so outside the perimeter it keeps its values of "
        f"{some(change.hidden)}. Empty those there."
    )
    return RuleChange({})


def follow_rules(target: Target, change: RuleChange, published: Manifest) -> None:
    """Rename the target's columns, and drop those whose type cannot take a masked value."""
    if not (change and target.exists):
        return
    database, quote = target.database, target.database.dialect.quote
    present = {
        name.casefold(): (name, kind) for name, kind in database.columns(target.name).items()
    }
    steps = []
    for stored, outcome in change.outcomes.items():
        if not (outcome.name and stored.casefold() in present):
            continue
        name, kind = present[stored.casefold()]
        if outcome.mask and kind.family not in ("text", "any"):
            steps.append(f"DROP COLUMN {quote(name)}")
        elif outcome.name.casefold() not in present and stored not in dict(published.columns):
            steps.append(f"RENAME COLUMN {quote(name)} TO {quote(outcome.name)}")
            present[outcome.name.casefold()] = name, kind
    try:
        with database.transaction():
            for step in steps:
                database.execute(f"ALTER TABLE {target.sql} {step}")
    except RejectedError as error:
        raise LoadError(
            f"its columns cannot follow the new column rules: {str(error).rstrip('.')}. Alter "
            "them there, or drop the table to have it made anew."
        ) from None
