"""Prepare a target for rows under other column rules than those that it was last given.

All rows are then sent again, since those outside the perimeter have changed too. Each step here
can be repeated, so a merge that fails after it leaves nothing to undo.
"""

from seg_assets.core.errors import LoadError, RejectedError
from seg_assets.destinations.target import Target
from seg_assets.lake.records import Manifest
from seg_assets.pipeline.rule_change import RuleChange


def change_since(last_delivered: Manifest | None, published: Manifest) -> RuleChange:
    before = last_delivered or published
    return RuleChange.between(before.rules, published.rules, before.columns)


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
