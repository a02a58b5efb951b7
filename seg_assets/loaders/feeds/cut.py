"""Cut a feed into segments, and describe each as the `SegmentInfo` that its reader is given."""

from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import cache
from typing import Any

from seg_assets.core.errors import ConfigError, blaming
from seg_assets.core.plan import Cut
from seg_assets.core.segment_info import SegmentInfo
from seg_assets.core.slices import KeyRange, Rest, RowRange, ValueSet
from seg_assets.core.values import local
from seg_assets.loaders.feeds.keys import KeysFromSettings
from seg_assets.modes.base import Context
from seg_assets.modes.lines import Lines
from seg_assets.pipeline.contracts import TableContext
from seg_assets.sources.database.connect import open_session
from seg_assets.sources.database.settings import DatabaseSource
from seg_assets.sources.database.snapshot import TypeHints
from seg_assets.sources.database.view import DatabaseView
from seg_assets.sources.function.settings import FunctionSource

_DATABASE_SETTINGS = {"connection", "table", "query", "where", "date_format", "null_values"}


@dataclass(frozen=True)
class FeedCut:
    """A feed's segments, as its mode cut them."""

    name: str
    cut: Cut
    mode_context: Context
    filter: Callable[[Cut, int], str | None]
    """Gives a segment's condition as SQL."""
    lines: int | None
    """Rows in a segment, in `lines` mode."""
    left_out: int = 0
    """The number of rows that match no segment."""

    def info(self, index: int) -> SegmentInfo:
        segment, key = self.cut.segments[index], self.cut.key
        return SegmentInfo(
            self.name,
            segment.key,
            None if self.cut.by_position else self.filter(self.cut, index),
            (key.name or None) if key else None,
            lines=range(index * self.lines, (index + 1) * self.lines) if self.lines else None,
            parameters=self.mode_context.parameters,
            **self._bounds(index),
        )

    def _bounds(self, index: int) -> Mapping[str, Any]:
        segment, key, zone = self.cut.segments[index], self.cut.key, self.mode_context.zone
        match segment.slice:
            case KeyRange(date() as start, date() as stop) if segment.closes_at:
                first, end = local(start, zone), local(stop, zone)
                last_day = (end - timedelta(microseconds=1)).date()
                return {"first_day": first.date(), "last_day": last_day, "start": first, "end": end}
            case KeyRange(lower, int() as upper, True) if key and key.kind == "integer":
                return {"lower": lower, "upper": upper + 1}
            case KeyRange(lower, upper, closed):
                single = key and key.kind == "composite" and len(key.sql) == 1
                ends = [
                    end[0] if single and isinstance(end, tuple) else end for end in (lower, upper)
                ]
                return {"lower": ends[0], "upper": ends[1], "upper_included": closed}
            case ValueSet(values):
                return {"values": values}
            case Rest() if key:
                others = (s for s in self.cut.slices if isinstance(s, ValueSet))
                return {"other_than": tuple(value for s in others for value in s.values)}
        return {}


def cut_feed(
    context: TableContext, mode_context: Context, count_rows: Callable[[], int] | None
) -> FeedCut:
    """Cut by the settings alone or, if a function names a table or a query, by its database."""
    name, snapshots = context.name, context.snapshots
    table = context.project.tables[name]
    source, mode = table.source, table.segmentation
    lines = mode.chunksize if isinstance(mode, Lines) and mode.active else None
    if not (isinstance(source, FunctionSource) and (source.table or source.query)):
        mode_context = replace(mode_context, project_values=cache(mode_context.project_values))
        keys = KeysFromSettings(table, mode_context, count_rows)
        return FeedCut(name, mode.cut(keys, mode_context), mode_context, keys.filter, lines)

    with blaming("source.connection"):
        session = open_session(snapshots.opening(str(source.connection)))
    session.pause = context.control.sleep
    with closing(session), context.control.interrupted_by(session.interrupt):
        settings = DatabaseSource(**source.model_dump(include=_DATABASE_SETTINGS))
        view = DatabaseView.of(session, settings, TypeHints()).without_positions()
        cut = mode.cut(view, mode_context)
        if isinstance(cut.slices[0], RowRange) and len(cut.slices) > 1:
            raise ConfigError(
                "the table has no unique key, so a function could not tell its rows apart. "
                "Use `range`, or add a primary key.",
                "segmentation",
            )
        view.check_overlap(cut)
        left_out_index = len(cut.segments)
        left_out = (
            view.survey(cut, [left_out_index], prove=False)[left_out_index].rows
            if cut.leftover
            else 0
        )
        cut.check_leftover(left_out)
        return FeedCut(name, cut, mode_context, view.filter, lines, left_out)
