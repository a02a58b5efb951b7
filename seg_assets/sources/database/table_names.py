"""Find a table as the user named it, among those that a database lists."""

from collections.abc import Iterable

from seg_assets.core.errors import match_name


class TableNames:
    """An index of (schema, table, whether it needs no schema), by each way to name them."""

    def __init__(self, tables: Iterable[tuple[str, str, bool]]) -> None:
        self._bare: dict[str, tuple[str, str]] = {}
        self._hidden: list[str] = []
        spellings = {}
        for schema, table, is_visible in tables:
            spellings[f"{schema}.{table}"] = schema, table
            if is_visible:
                self._bare[table] = schema, table
            else:
                self._hidden.append(f"{schema}.{table}")
        self._spellings = spellings | self._bare

    def get(self, name: str) -> tuple[str, str] | None:
        """The schema and the table, if the name is spelled as the database spells it."""
        name = self._unquoted(name)
        return (self._spellings if "." in name else self._bare).get(name)

    def find(self, name: str) -> tuple[str, str]:
        """The schema and the table for `table` or `schema.table`, in any letter case."""
        if found := self.get(name):
            return found
        name = self._unquoted(name)
        known = list(self._spellings) if "." in name else [*self._bare, *self._hidden]
        return self._spellings[match_name(name, known, "table")]

    def _unquoted(self, name: str) -> str:
        return name if name in self._bare else ".".join(p.strip('"`[]') for p in name.split("."))
