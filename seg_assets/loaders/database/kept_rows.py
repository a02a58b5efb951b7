"""Keep the published rows that lie outside a run's perimeter, whatever else has changed.

Usually their segments pass as they are. They are rewritten, from the lake alone, if a column's
type, the segmentation or the perimeter changed.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from seg_assets.core.errors import LoadError, UnfitValueError
from seg_assets.core.slices import ValueSet
from seg_assets.lake.records import KEPT, Columns, DataFile, Manifest, SegmentRecord
from seg_assets.lake.writer import columns_of
from seg_assets.loaders.database.coverage import (
    checked_windows,
    window_bounds,
    window_key,
    window_label,
)
from seg_assets.loaders.database.cut import CutTable, Narrowing
from seg_assets.loaders.database.kept_ranges import KeptRanges, has_same_ranges
from seg_assets.loaders.database.overlap import is_within
from seg_assets.pipeline.column_rules import rules_of
from seg_assets.sql.dialect import DUCKDB, POSTGRES
from seg_assets.sql.predicates import Predicates, flag

if TYPE_CHECKING:
    from collections.abc import Callable

    from seg_assets.lake.rewriting import Rewriter


def kept_records(
    table: CutTable, fresh: Sequence[SegmentRecord], rewriter: "Callable[[], Rewriter]"
) -> tuple[list[SegmentRecord], Columns]:
    """The records to publish beside the fresh ones or in their place, and the table's columns."""
    columns, manifest = table.columns, table.state.manifest
    if manifest is None or not (table.settings.segmentation.accumulates or table.narrowing):
        return [], columns
    rows = _PublishedRows(table, manifest, fresh, rewriter)
    if not table.options.allow_shrink:
        rows.refuse_lost_files()
    try:
        if table.days_in_place:
            kept = rows.other_days()
        else:
            kept = rows.outside(table.narrowing) if table.narrowing else rows.other_windows()
    except UnfitValueError as error:
        raise LoadError(
            f"rows outside the perimeter do not fit a column's new type: {error} To read them "
            "again instead, run with --from and an early date."
        ) from None
    # A column that left the source stays for as long as a kept row has it.
    in_use = {
        name for record in kept if record.data_file.rows for name, _ in record.data_file.columns
    }
    _refuse_two_spellings(table, manifest, in_use)
    return kept, columns + tuple(c for c in rows.columns[len(columns) :] if c[0] in in_use)


def _refuse_two_spellings(table: CutTable, manifest: Manifest, kept_columns: set[str]) -> None:
    """An array is text in the lake with `json` and without, so its type does not tell which."""
    before = manifest.memo.get("types", {}).get(POSTGRES.name, {})
    now = table.view.source_types.get(POSTGRES.name, {})
    for name in sorted(kept_columns & now.keys()):
        old, new = before.get(name, ""), now[name]
        if any(a == "jsonb" and b.endswith("[]") for a, b in ((old, new), (new, old))):
            raise LoadError(
                f"column {name} went from {old} to {new}, and rows outside the perimeter are "
                "spelled in the old way. To read them again, run with --from and an early date."
            )


class _PublishedRows:
    """The rows of the last manifest, from which those to keep are taken."""

    def __init__(
        self,
        table: CutTable,
        manifest: Manifest,
        fresh: Sequence[SegmentRecord],
        rewriter: "Callable[[], Rewriter]",
    ) -> None:
        self.table, self.manifest, self.fresh, self.rewriter = table, manifest, fresh, rewriter
        new = table.columns
        self.source_columns = {name.lower(): (name, kind) for name, kind in new}
        self.columns = new + tuple(
            c for c in manifest.columns if c[0].lower() not in self.source_columns
        )

    def refuse_lost_files(self) -> None:
        """Refuse to go on without a lost file, unless this run has read all its rows again."""
        table, manifest, state = self.table, self.manifest, self.table.state
        if table.days_in_place:
            covered = self._within_days()
        elif table.narrowing:
            same = manifest.perimeter == table.narrowing.identity
            covered = {r.key for r in manifest.records if same and not manifest.is_kept(r)}
        else:
            covered = {r.key for r in self.fresh if manifest.layout == table.layout}
        for record in manifest.records:
            if state.is_lost(record) and record.key not in covered:
                raise LoadError(
                    f"{state.table.uri}/{record.data_file.path} is missing or damaged, and may "
                    "hold rows outside the perimeter. Restore it, or repeat with --allow-shrink to "
                    "go on without them."
                )

    def other_windows(self) -> list[SegmentRecord]:
        """The published windows that this run does not replace, and the rows in no window."""
        table, cut = self.table, self.table.cut
        replaced = {record.key for record in self.fresh}
        old = [record for record in self.manifest.records if record.key not in replaced]
        same_layout = self.manifest.layout == table.layout
        # A key of another type may put a row in another window.
        same_key = cut.key is not None and self.manifest.key == cut.key.identity
        if not (same_layout and same_key and all(map(table.state.holds, old))):
            paths = self._all_paths(dispensable=replaced if same_layout else ())
            return self._into_windows(paths, replaced)
        old = [self._conformed(record) for record in old]
        unsegmented = next((record for record in old if record.key == KEPT.key), None)
        if unsegmented is None:
            return old
        old.remove(unsegmented)
        windows = Predicates(DUCKDB, window_key(table)).union([r.segment.slice for r in self.fresh])
        return old + self.rewriter().without([unsegmented], self.columns, windows)

    def other_days(self) -> list[SegmentRecord]:
        """The ranges with rows outside the run's days."""
        ranges = KeptRanges(self.table, self.fresh, self.columns, self.rewriter())
        replaced, state = self._within_days(), self.table.state
        old = [record for record in self.manifest.records if record.key not in replaced]
        if state.compacted_files and not all(map(state.holds, old)):
            return ranges.records([], self._all_paths())
        old = list(filter(state.holds, old))
        if has_same_ranges(self.table) and not set(self.manifest.columns) <= set(self.columns):
            # Rows in the days are replaced, so they need not fit a new type.
            old = ranges.without_days(old, self.manifest.columns)
        return ranges.records([self._conformed(record) for record in old], [])

    def _within_days(self) -> set[str]:
        """The published ranges that the run replaces whole."""
        days = self.table.days_in_place
        assert days
        records = self.manifest.records if has_same_ranges(self.table) else ()
        return {record.key for record in records if is_within(record.segment.slice, days)}

    def outside(self, perimeter: Narrowing) -> list[SegmentRecord]:
        """The rows outside a full load's perimeter, as the one segment `(kept)`."""
        manifest = self.manifest
        unsegmented = [record for record in manifest.records if record.key == KEPT.key]
        is_same = manifest.perimeter == perimeter.identity and not manifest.kept_ranges
        if is_same and all(map(self.table.state.holds, unsegmented)):
            return [self._conformed(record) for record in unsegmented]
        rewriter = self.rewriter()
        inside = Predicates(DUCKDB, perimeter.key).union([perimeter.slice])
        if isinstance(perimeter.slice, ValueSet):
            # The source may take 'A' for 'a', so what it gave for these values is inside too.
            rewriter.show("fresh", self.columns, (record.data_file.path for record in self.fresh))
            sql = perimeter.key.sql[0]
            inside = f"({inside} OR {sql} IN (SELECT {sql} FROM fresh))"
        outside, types = f"{flag(inside)} = 0", dict(manifest.columns)
        stored = tuple((name, types.get(name, kind)) for name, kind in self.columns)
        changed = [name for name, kind in self.columns if types.get(name) != kind]
        renamed = not types.keys() <= dict(self.columns).keys()
        if (
            renamed
            or any(DUCKDB.quote(name) in perimeter.key.sql[0] for name in changed)
            or not all(map(self.table.state.holds, manifest.records))
        ):
            paths, stored = self._all_paths(), self.columns
        else:  # rows inside the perimeter are replaced, so they need not fit a new type
            paths = list(manifest.paths)
        data_file = rewriter.regroup(paths, (stored, stored), where=outside)[0]
        if not data_file.rows:
            return []
        return [self._conformed(SegmentRecord(KEPT, data_file, manifest.checked_at))]

    def _all_paths(self, dispensable: Collection[str] = ()) -> list[str | None]:
        """Files that hold all the table's rows, in the new types.

        A `dispensable` segment, which the run has read again, is left out if it does not fit.
        """
        state = self.table.state
        assert state.published
        live = state.published.live
        lost = {r.data_file.path for r in self.manifest.records if not state.holds(r)}
        if lost - live.paths and state.compacted_files:
            return [self._retyped(live.paths - lost, columns_of(live.schema)).path]
        paths = []
        for record in self.manifest.records:
            try:
                if record.data_file.path not in lost:
                    paths.append(self._conformed(record).data_file.path)
            except UnfitValueError:
                if record.key not in dispensable:
                    raise
        return paths

    def _into_windows(self, paths: list[str | None], replaced: set[str]) -> list[SegmentRecord]:
        """Sort the rows of these files into the current windows, except the replaced ones."""
        label, segments = window_label(self.table), [*self.table.cut.segments, KEPT]
        wanted = [index for index, segment in enumerate(segments) if segment.key not in replaced]
        only = f"{label} = {wanted[0]}" if len(wanted) == 1 else "true"
        data_files = self.rewriter().regroup(
            paths, (self.columns, self.columns), label, wanted, only
        )
        checked, published_at = checked_windows(self.table), self.manifest.checked_at
        old = {record.key: record for record in self.manifest.records}
        # Only an earlier window shows that a day has no rows.
        had_windows = any(record.segment.closes_at for record in old.values())
        records = []
        for index, data_file in data_files.items():
            segment = segments[index]
            same = old.get(segment.key)
            if same and same.segment == segment and same.data_file.version == data_file.version:
                records.append(replace(same, data_file=data_file))
            elif data_file.rows:
                # A window with only some of its rows counts as read when it opened, so as missing.
                opened = (
                    window_bounds(segment, self.table)[0] if segment.closes_at else published_at
                )
                checked_at = checked.get(segment.key, min(opened, published_at))
                records.append(SegmentRecord(segment, data_file, checked_at))
            elif segment.key in checked and had_windows:
                records.append(SegmentRecord(segment, data_file, checked[segment.key]))
        return records

    def _current_columns(self, columns: Columns) -> Columns:
        """These columns, with the names and types that the source now gives them."""
        return tuple(self.source_columns.get(name.lower(), (name, kind)) for name, kind in columns)

    def _conformed(self, record: SegmentRecord) -> SegmentRecord:
        """The record, with its file rewritten if a column's name or type has changed."""
        old = record.data_file
        if not old.rows or self._current_columns(old.columns) == old.columns:
            return record
        data_file = self._retyped([old.path], old.columns)
        return replace(record, data_file=data_file, fingerprint=None, stamp=None)

    def _retyped(self, paths: Iterable[str | None], old: Columns) -> DataFile:
        """Rewrite these files as one, in the source's current types."""
        new = self._current_columns(old)
        rules = rules_of(self.table.project, self.table.name)
        declared = {(rules.name_of(name) or "").lower() for name in self.table.settings.types}
        for (_, old_type), (name, kind) in zip(old, new, strict=True):
            zone_changed = "timestamptz" in (old_type, kind) and bool(
                {old_type, kind} & {"timestamp", "date"}
            )
            if zone_changed and name.lower() not in declared:
                raise UnfitValueError(
                    f"column {name} went from {old_type} to {kind}, in a time zone that is not "
                    f"known. If it is UTC, say so with `types: {{{name}: {kind}}}`."
                )
        return self.rewriter().regroup(paths, (old, new))[0]
