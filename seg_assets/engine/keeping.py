"""Keep the published rows that lie outside a run's perimeter, whatever else has changed.

Usually their segments pass as they are. They are rewritten, from the lake alone, if a column's
type, the segmentation or the perimeter changed.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from seg_assets.core.errors import LoadError, UnfitValueError, blaming
from seg_assets.core.plan import Key, Segment
from seg_assets.core.slices import KeyRange, ValueSet
from seg_assets.engine.cutting import CutTable, Narrowing, in_lake
from seg_assets.lake.records import KEPT, Columns, Manifest, Receipt
from seg_assets.lake.writer import columns_of
from seg_assets.sql.dialect import DUCKDB
from seg_assets.sql.predicates import Predicates, flag

if TYPE_CHECKING:
    from collections.abc import Callable

    from seg_assets.engine.rewriting import Rewriter


def keep(
    table: CutTable, fresh: Sequence[Receipt], rewriter: "Callable[[], Rewriter]"
) -> tuple[list[Receipt], Columns]:
    """The receipts to publish beside the fresh ones, and the table's columns."""
    columns, manifest = columns_of(table.view.schema), table.state.manifest
    if manifest is None or not (table.settings.segmentation.accumulates or table.narrowing):
        return [], columns
    keeper = _Keeper(table, manifest, fresh, rewriter)
    try:
        kept = keeper.outside(table.narrowing) if table.narrowing else keeper.other_windows()
    except UnfitValueError as error:
        raise LoadError(
            f"rows outside the perimeter do not fit a column's new type: {error} To read them "
            "again instead, run with --from and an early date."
        ) from None
    # A column that left the source stays for as long as a kept row has it.
    held = {name for receipt in kept if receipt.part.rows for name, _ in receipt.part.columns}
    return kept, columns + tuple(c for c in keeper.columns[len(columns) :] if c[0] in held)


class _Keeper:
    def __init__(
        self,
        table: CutTable,
        manifest: Manifest,
        fresh: Sequence[Receipt],
        rewriter: "Callable[[], Rewriter]",
    ) -> None:
        self.table, self.manifest, self.fresh, self.rewriter = table, manifest, fresh, rewriter
        new = columns_of(table.view.schema)
        self.by_name = {name.lower(): (name, kind) for name, kind in new}
        self.columns = new + tuple(c for c in manifest.columns if c[0].lower() not in self.by_name)

    def other_windows(self) -> list[Receipt]:
        table, cut = self.table, self.table.cut
        replaced = {receipt.key for receipt in self.fresh}
        old = [receipt for receipt in self.manifest.receipts if receipt.key not in replaced]
        if self.manifest.layout != table.layout or not all(map(table.state.holds, old)):
            return self._into_windows(self._all_paths, cut.segments, replaced)
        old = [self._conformed(receipt) for receipt in old]
        loose = next((receipt for receipt in old if receipt.key == KEPT.key), None)
        if loose is None:
            return old
        old.remove(loose)
        windows = Predicates(DUCKDB, self._key).union([r.segment.slice for r in self.fresh])
        return old + self.rewriter().without([loose], self.columns, windows)

    def outside(self, perimeter: Narrowing) -> list[Receipt]:
        manifest = self.manifest
        loose = [receipt for receipt in manifest.receipts if receipt.key == KEPT.key]
        if manifest.perimeter == perimeter.identity and all(map(self.table.state.holds, loose)):
            return [self._conformed(receipt) for receipt in loose]
        paths, rewriter = self._all_paths, self.rewriter()
        inside = Predicates(DUCKDB, perimeter.key).union([perimeter.slice])
        if isinstance(perimeter.slice, ValueSet):
            # The source may take 'A' for 'a', so what it gave for these values is inside too.
            rewriter.show("fresh", self.columns, (receipt.part.path for receipt in self.fresh))
            sql = perimeter.key.sql[0]
            inside = f"({inside} OR {sql} IN (SELECT {sql} FROM fresh))"
        both = (self.columns, self.columns)
        part = rewriter.regroup(paths, both, where=f"{flag(inside)} = 0")[0]
        return [Receipt(KEPT, part, manifest.checked_at)] if part.rows else []

    @cached_property
    def _key(self) -> Key:
        assert self.table.cut.key
        with blaming("segmentation"):
            return in_lake(self.table.view, self.table.cut.key)

    @cached_property
    def _all_paths(self) -> list[str | None]:
        """Files that hold all the table's rows, in the new types."""
        state = self.table.state
        assert state.published
        lost = [receipt for receipt in self.manifest.receipts if not state.holds(receipt)]
        live = state.published.live
        if not lost:
            return [self._conformed(receipt).part.path for receipt in self.manifest.receipts]
        if kept := [r for r in lost if r.key == KEPT.key and r.part.path in live.paths]:
            raise LoadError(
                f"{state.table.uri}/{kept[0].part.path} is missing or damaged, and holds rows "
                "outside the perimeter. Restore it, or move the table's folder away."
            )
        # Another tool has compacted the table, and removed our files.
        old = columns_of(live.schema)
        paths = live.paths - {receipt.part.path for receipt in lost}
        return [self.rewriter().regroup(paths, (old, self._renewed(old)))[0].path]

    def _into_windows(
        self, paths: list[str | None], windows: Sequence[Segment], replaced: set[str]
    ) -> list[Receipt]:
        predicates, slices = Predicates(DUCKDB, self._key), [window.slice for window in windows]
        first, last = slices[0], slices[-1]
        assert isinstance(first, KeyRange) and isinstance(last, KeyRange)
        inside = predicates.union([KeyRange(first.start, last.stop)])
        label = predicates.label(slices, range(len(slices)))
        segments = [*windows, KEPT]
        wanted = [at for at, segment in enumerate(segments) if segment.key not in replaced]
        label = f"CASE WHEN {inside} THEN {label} ELSE {len(windows)} END"
        only = f"{label} = {wanted[0]}" if len(wanted) == 1 else "true"
        parts = self.rewriter().regroup(paths, (self.columns, self.columns), label, wanted, only)
        checked_at = self.manifest.checked_at
        return [Receipt(segments[at], part, checked_at) for at, part in parts.items() if part.rows]

    def _renewed(self, columns: Columns) -> Columns:
        return tuple(self.by_name.get(name.lower(), (name, kind)) for name, kind in columns)

    def _conformed(self, receipt: Receipt) -> Receipt:
        old = receipt.part
        new = self._renewed(old.columns)
        if new == old.columns or not old.rows:
            return receipt
        part = self.rewriter().regroup([old.path], (old.columns, new))[0]
        return replace(receipt, part=part, fingerprint=None, stamp=None)
