"""Decide which old row of a target each changed row is, so that it is updated and not deleted.

A delete may cascade through foreign keys and triggers that our user cannot see. So wherever a row
that would be deleted might be one that stays, the merge is refused.
"""

from collections.abc import Sequence

from seg_assets.core.errors import LoadError
from seg_assets.destinations.columns import TargetColumn
from seg_assets.destinations.keys import RowKey
from seg_assets.destinations.work_tables import WorkTables
from seg_assets.sql.predicates import all_of, flag

_SET_A_KEY = (
    "The row would be deleted and inserted again, and rows that refer to it could be lost. Set the "
    "table's `primary_key`, give the target a unique key on loaded columns, or run with "
    "--allow-shrink to go on."
)


class Pairing:
    """Fills `pairs` from `differences`, and checks the outcome."""

    def __init__(self, work: WorkTables) -> None:
        self._work, self._keys, self._database = work, work.keys, work.target.database
        self._unpaired = work.is_unpaired(work.old, work.new)
        self._has_no_key = all_of(*(f"NOT ({work.has_key(k)})" for k in work.keys.identifying))

    def pair(self) -> None:
        """Pair old and new rows by each key in turn, and then by their indexed columns."""
        work, keys = self._work, self._keys
        if len(work.exact) < len(work.target.columns):
            # These rows are equal as far as the server can tell.
            self._add(
                f"SELECT {work.number} AS {work.old}, {work.number} AS {work.new} "
                f"FROM {work.differences} WHERE {work.outgoing} = 1 AND {work.incoming} = 1"
            )
        for key in keys.identifying:
            source = f"{work.differences} WHERE {work.has_key(key)} AND {self._unpaired}"
            self._pair_within(work.key_terms(key), source)
        if keys.indexed and not keys.unloaded:
            self._pair_by_indexes([column for index in keys.indexed for column in index])

    def check(self) -> None:
        """Refuse the merge if it is in doubt which old row a new row is."""
        work, keys = self._work, self._keys
        for key in keys.identifying:
            if value := self._ambiguous_value(key, work.has_key(key)):
                raise LoadError(
                    f"it is unclear which row has {value} now: the source has that value twice, "
                    f"the target does, or it has moved to a row that another key identifies. "
                    "Correct those rows, or run with --allow-shrink to go by the first key that "
                    "matches and delete the rows that none does."
                )
        if keys.unloaded:
            [(outgoing, incoming)] = self._database.rows(
                f"SELECT SUM({work.outgoing}), SUM({work.incoming}) FROM {work.differences} "
                f"WHERE {self._has_no_key} AND {self._unpaired}"
            )
            if outgoing and incoming:
                raise LoadError(
                    f"the target's key ({keys.unloaded}) is not loaded, so a changed row cannot be "
                    f"matched to its old version. {_SET_A_KEY}"
                )
        # A foreign key may point at the first columns of an index alone.
        for column in dict.fromkeys(index[0] for index in keys.indexed):
            key = RowKey((column,), ("",), is_unique=False)
            if value := self._ambiguous_value(key, all_of(work.has_key(key), self._has_no_key)):
                raise LoadError(
                    f"an old row and a new one both have {value}, and no unique key tells whether "
                    f"they are one row. {_SET_A_KEY}"
                )

    def _pair_by_indexes(self, columns: Sequence[TargetColumn]) -> None:
        """Pair rows that agree in every indexed column, in any order: no foreign key can tell."""
        work, place = self._work, self._work.sql.helper("place")
        names = work.sql.names(list(dict.fromkeys(columns)))
        name_list = ", ".join(names)
        self._pair_within(
            [*names, place],
            f"(SELECT {work.number}, {work.outgoing}, {work.incoming}, {name_list}, ROW_NUMBER() "
            f"OVER (PARTITION BY {name_list}, {work.outgoing} ORDER BY {work.number}) AS {place} "
            f"FROM {work.differences} WHERE {work.outgoing} + {work.incoming} = 1 "
            f"AND {self._has_no_key} AND {self._unpaired}) {work.sql.helper('ranked')}",
        )

    def _pair_within(self, terms: Sequence[str], source: str) -> None:
        """Pair an old row and a new one that are alone in their group."""
        work = self._work
        self._add(
            f"SELECT SUM({work.number} * {work.outgoing}), SUM({work.number} * {work.incoming}) "
            f"FROM {source} GROUP BY {', '.join(terms)} "
            f"HAVING SUM({work.outgoing}) = 1 AND SUM({work.incoming}) = 1"
        )

    def _add(self, select: str) -> None:
        self._work.fill(self._work.pairs, [self._work.old, self._work.new], select)

    def _ambiguous_value(self, key: RowKey, condition: str) -> str | None:
        """A value of the key that leaves one row and comes to another, described for a message."""
        work = self._work
        terms = ", ".join(work.key_terms(key))
        row = f"COALESCE({work.old}, {work.number})"
        # Exact duplicates that all stay, but get different values in a column that is not compared.
        rewritten = flag(f"{work.outgoing} > 1 AND {work.incoming} >= {work.outgoing}")
        values = self._database.first_row(
            f"SELECT {terms} FROM {work.differences} "
            f"LEFT JOIN {work.pairs} ON {work.new} = {work.number} "
            f"WHERE {condition if key.is_unique else all_of(condition, self._unpaired)} "
            f"GROUP BY {terms} "
            f"HAVING SUM({work.outgoing}) > 0 AND SUM({work.incoming}) > 0 "
            f"AND (MIN({row}) <> MAX({row}) OR SUM({rewritten}) > 0)"
        )
        return f"{key} = {', '.join(str(value)[:60] for value in values)}" if values else None
