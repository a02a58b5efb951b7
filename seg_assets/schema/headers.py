"""Match column rules with a source whose files, pages or messages differ in their columns.

A header is the source's names of the columns that came together, in one file or batch. A rule need
not match each header. But a new column that only comes where a masked or excluded one is missing
may be that one under another name, so it is refused until the settings name it.
"""

import json
from collections.abc import Collection, Iterable

from seg_assets.core.errors import ConfigError
from seg_assets.schema.column_rules import ColumnRules

Header = tuple[str, ...]


def refuse_lookalikes(rules: ColumnRules, header: Iterable[str]) -> None:
    """Refuse `E-Mail` where `email` is hidden. This takes one header, so it can precede a write."""
    if not rules.hides_values:
        return
    hidden = {_letters(name): name for name in (*rules.exclude, *rules.mask) if "*" not in name}
    hidden |= {_letters(name): name for name in rules.rename if rules.mask_of(name)}
    for column in header:
        if (rule := hidden.get(_letters(column))) and _is_unsettled(rules, column):
            raise _may_be_hidden(rules, column, f"is spelled almost as {rule}")


def refuse_stand_ins(
    rules: ColumnRules, headers: Collection[Header], earlier: Iterable[str], published: set[str]
) -> None:
    """Refuse a new column that never comes with some hidden one, of these or of `earlier` reads.

    `published` has the table's columns so far, in lower case.
    """
    companions: dict[str, set[str]] = {}
    for column in {*earlier}.union(*headers):
        if _hidden_as(rules, column):
            companions[_hidden_as(rules, column)] = set()
    for header in headers:
        names = {(rules.name_of(column) or "").lower() for column in header}
        for hidden in companions.keys() & {_hidden_as(rules, column) for column in header}:
            companions[hidden] |= names
    known = published.union(*companions.values())
    for header in sorted(headers):
        by_name = {(rules.name_of(column) or "").lower(): column for column in header}
        for hidden, beside in sorted(companions.items()):
            new = [c for name, c in by_name.items() if name not in published and name not in beside]
            for column in (column for column in new if _is_unsettled(rules, column)):
                if known.isdisjoint(by_name):  # its names may be a row's values
                    raise ConfigError(
                        f"a file or a batch has none of the columns that come with {hidden}. Check "
                        "that it has a header, or load it into a table of its own.",
                        "source",
                    )
                raise _may_be_hidden(rules, column, f"is new, and comes without {hidden}")


def _hidden_as(rules: ColumnRules, column: str) -> str:
    """The rule that hides this column, or nothing."""
    if rules.mask_of(column):
        return str(rules.name_of(column)).lower()
    return next((p for p in rules.exclude if ColumnRules((p,)).name_of(column) is None), "")


def _is_unsettled(rules: ColumnRules, column: str) -> bool:
    """Whether a column would be published as it is, and no setting names it."""
    return not _hidden_as(rules, column) and column.lower() not in map(str.lower, rules.rename)


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower())) or name


def _may_be_hidden(rules: ColumnRules, column: str, cause: str) -> ConfigError:
    as_itself = json.dumps({column: rules.name_of(column)}, ensure_ascii=False)
    return ConfigError(
        f"the column {column} {cause}, whose values are kept out of the table. If it holds those, "
        f"add it to `mask` or `exclude_columns`. If not, say so with `rename: {as_itself}`.",
        "mask" if rules.mask else "exclude_columns",
    )
