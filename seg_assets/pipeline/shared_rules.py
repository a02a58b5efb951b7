"""Check the column rules that a table has from its database's `defaults`.

Such a rule need not match every table. It has to match some table, and each that it matched before,
so that neither a typing mistake nor a renamed column lets raw values in.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Sequence

from seg_assets.config.project import Project
from seg_assets.core.errors import ConfigError, SegAssetsError, TransientError
from seg_assets.lake.records import Manifest
from seg_assets.pipeline.column_rules import applied_rules, rules_of


class SharedRules:
    """Remembers which rules have matched in each database. Several threads may use it."""

    def __init__(self, project: Project) -> None:
        self._project, self._lock = project, threading.Lock()
        self._matched: dict[str, set[str]] = defaultdict(set)
        self._seen: set[str] = set()

    def check(
        self,
        name: str,
        columns: Sequence[str],
        published: Manifest | None,
        columns_of: Callable[[str], Sequence[str]],
    ) -> None:
        """`columns_of` asks the source for the columns of another table of the database."""
        project, database = self._project, self._project.database_of(name)
        if database is None or not (rules := rules_of(project, name)).optional:
            return
        unmatched = rules.optional - rules.matching(columns)
        for rule in sorted(unmatched.intersection(published.rules.matched if published else ())):
            raise _no_longer_matches(rule, name)
        if published and published.rules == applied_rules(project, name):
            return  # the whole database was looked at before that was published
        with self._lock:
            matched = self._matched[database]
            matched |= rules.matching(columns)
            self._seen.add(name)
            for other in project.tables_of(database):
                if unmatched <= matched:
                    break
                if other not in self._seen and not project.gone_at(other):
                    matched |= self._matching(other, columns_of)
                    self._seen.add(other)
            for rule in sorted(unmatched - matched):
                setting, _, column = rule.partition(" ")
                raise ConfigError(
                    f"{column} in `{setting}` matches no column of any table of {database}. "
                    "Correct it in `defaults`, or remove it.",
                    setting,
                )

    def _matching(self, name: str, columns_of: Callable[[str], Sequence[str]]) -> set[str]:
        try:
            return rules_of(self._project, name).matching(columns_of(name))
        except TransientError:
            raise
        except SegAssetsError:  # that table reports it
            return set()


def _no_longer_matches(rule: str, table: str) -> ConfigError:
    setting, _, column = rule.partition(" ")
    if setting == "mask":
        return ConfigError(
            f"{column} in `mask` no longer matches a column of this table. If the source has "
            f"renamed it, give {table} its own `rename: {{NEW_NAME: {column}}}`, under the "
            f"database's `tables`. Only if the column is gone, give it `mask: {{{column}: null}}` "
            "there, and run with --full.",
            setting,
        )
    own = (
        f'`{setting}: ["!{column}"]`'
        if setting == "exclude_columns"
        else f"`{setting}: {{{column}: null}}`"
    )
    return ConfigError(
        f"{column} in `{setting}` no longer matches a column of this table. If the source has "
        f"renamed it, add a rule for the new name. Then give {table} its own {own}, under the "
        "database's `tables`.",
        setting,
    )
