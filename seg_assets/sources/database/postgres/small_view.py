"""The view of a small PostgreSQL table, which takes its tally and its rows from a batch.

The table is not locked in between. Whatever the batch cannot give is read once it is locked and
checked, like any other table.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

from seg_assets.core.plan import Cut, Key
from seg_assets.core.protocols import Emit, Scan, Tally
from seg_assets.core.slices import KeyRange, Slice, Whole
from seg_assets.sources.database.csv_rows import CsvDecoder
from seg_assets.sources.database.decimals import resolve_scales
from seg_assets.sources.database.postgres.batches import SmallTable
from seg_assets.sources.database.relation import Relation
from seg_assets.sources.database.session import Session, SqlColumn
from seg_assets.sources.database.settings import DatabaseSource
from seg_assets.sources.database.snapshot import TypeHints
from seg_assets.sources.database.view import DatabaseView
from seg_assets.sql.predicates import ALWAYS


@dataclass(frozen=True)
class SmallView(DatabaseView):
    """The `View` protocol for a table that a batch has surveyed."""

    tally: Tally
    fetch: Callable[[], str | None]
    lock: Callable[[], None]

    @property
    def lists_proofs(self) -> bool:
        """A patch would take longer than a read."""
        return False

    def narrowed(self, key: Key, within: Slice) -> Self:
        self.lock()
        return super().narrowed(key, within)

    def survey(
        self, cut: Cut, indexes: Sequence[int], *, prove: bool, connections: int = 1
    ) -> dict[int, Tally]:
        if self._is_whole(cut, indexes):
            return {0: self.tally if prove else Tally(self.tally.rows)}
        self.lock()
        return super().survey(cut, indexes, prove=prove, connections=connections)

    def scan(self, cut: Cut, indexes: Sequence[int]) -> Scan:
        self.lock()
        return super().scan(cut, indexes)

    def read(self, cut: Cut, indexes: Sequence[int], emit: Emit) -> None:
        if self._is_whole(cut, indexes) and (text := self.fetch()):
            decoder = CsvDecoder(self._query(cut, indexes).rows, tabs=True, with_proof=True)
            return emit(decoder.decode(text.encode()))
        self.lock()
        return super().read(cut, indexes, emit)

    def _is_whole(self, cut: Cut, indexes: Sequence[int]) -> bool:
        is_uncut = list(cut.slices) in ([Whole()], [KeyRange()])
        return is_uncut and list(indexes) == [0] and self.relation.where == ALWAYS


def small_view(
    session: Session,
    source: DatabaseSource,
    hints: TypeHints,
    table: SmallTable,
    *,
    fetch: Callable[[], str | None],
    lock: Callable[[], None],
) -> SmallView:
    def measure(column: SqlColumn, least: int) -> int:
        scale, room = table.scales[column.name]
        return max(scale, min(least, room))

    relation, schema = DatabaseView.typed(
        Relation.whole(table.facts, table.all_columns, hints),
        hints,
        lambda columns, _, hints: resolve_scales(columns, hints, measure),
    )
    return SmallView(session, source, relation, schema, table.rules, table.tally, fetch, lock)
