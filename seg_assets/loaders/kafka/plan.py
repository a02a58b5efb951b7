"""Compare the lake with the topic, and fix the offsets that a run reads.

A manifest's memo has the next offset of each partition, for just the files that it lists. So
whichever manifest stands, even one that was rewritten with no commit, its offsets are right.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, cast

import pyarrow as pa
from xxhash import xxh3_64_hexdigest

from seg_assets.core.errors import ConfigError, LoadError
from seg_assets.core.plan import MAX_SEGMENTS
from seg_assets.lake.records import DataFile, SegmentRecord
from seg_assets.lake.table import is_intact
from seg_assets.loaders.kafka.access import topic_of
from seg_assets.loaders.kafka.added_rules import check_added_columns
from seg_assets.loaders.kafka.fields import ADDED_COLUMNS, Fields
from seg_assets.loaders.kafka.segments import MOST_OFFSETS, TopicSegment, extended, segment_of
from seg_assets.pipeline.column_rules import rules_of
from seg_assets.pipeline.compare import DAMAGED
from seg_assets.pipeline.contracts import TableContext
from seg_assets.pipeline.reports import SegmentPlan, TablePlan
from seg_assets.runtime.pool import allowed_workers
from seg_assets.schema.headers import Header
from seg_assets.sources.kafka.settings import KafkaSource
from seg_assets.sql.types import parse_types

_GAPS_NAMED = 5


class OffsetBreakError(LoadError):
    """The topic's offsets do not continue from where the table ends."""


class TopicPlan:
    """The segments, offsets and columns that a topic's table will have after a run."""

    def __init__(self, context: TableContext, *, fetches_messages: bool = True) -> None:
        """Unless it `fetches_messages`, the plan checks no stamps, and goes by offsets alone."""
        project, name, options = context.project, context.name, context.options
        self._fetches_messages = fetches_messages
        self.planned_at, self.layout = datetime.now(UTC), context.layout
        self.name, self.state, self.options = name, context.state, options
        self.settings = project.tables[name]
        self._source = cast(KafkaSource, self.settings.source)
        self._max_workers = allowed_workers(options.workers, project.max_parallel(name))
        self.rules = rules_of(project, name)
        check_added_columns(self.rules)
        self._rules_identity = self.rules.identity
        self.headers: dict[str, set[Header]] = {}
        """By segment key, the fields of the batches that were read and are not published yet."""
        self.fields = Fields(self._declared())
        self.topic = topic_of(self._source, project.connection(name), project.environment)
        self.extent = self.topic.extent()
        self.warnings: list[str] = []
        self.stored: list[TopicSegment] = []
        """The segments in the lake: the published ones and, after `cut`, the staged ones."""
        self.generation = 0
        self.offsets = self._resume()
        """The next offset to read, by partition."""

    @property
    def memo(self) -> dict[str, Any]:
        return {
            "topic": self.topic.name,
            "generation": self.generation,
            "offsets": {str(number): offset for number, offset in self.offsets.items()},
            **({"rules": self._rules_identity} if self.rules else {}),
        }

    @property
    def fingerprint(self) -> str:
        """A hash of the table and settings. A staged segment counts only if it has the same."""
        manifest = self.state.manifest
        base = (manifest.version, manifest.memo) if manifest else self._source.start
        basis = base, self.topic.name, self.generation, dict(self.settings.types)
        return xxh3_64_hexdigest(f"{basis!r}{self._rules_identity}".encode())

    def cut(self) -> list[TopicSegment]:
        """List every segment that the run will leave, and move `offsets` to where they end."""
        self._take_staged()
        if not self.options.waiting_only:
            self._check_gaps()
        picked = self.options.picked.get(self.name, ())
        logs: dict[tuple[int, int], list[TopicSegment]] = {}
        for segment in self.stored:
            logs.setdefault(segment.log, []).append(self._marked_for_reading(segment))
        extent = {} if self.options.waiting_only else self.extent
        for number, (_, end) in extent.items():
            log, start = (self.generation, number), self.offsets[number]
            if end - start > MOST_OFFSETS * MAX_SEGMENTS:
                raise ConfigError(f"partition {number} is too long to load. Set `start`.", "source")
            logs[log] = extended(logs.get(log, ()), TopicSegment(*log, start, end), picked)
            self.offsets[number] = max(start, end)
        return [segment for log in sorted(logs) for segment in logs[log]]

    def widen_for(self, data_file: DataFile) -> bool:
        """Widen the columns for this file, unless one of them would have to become text."""
        if (fields := self.fields.with_data_file(data_file)) is None:
            return False
        self.fields = fields
        return True

    def record(
        self, segment: TopicSegment, data_file: DataFile, stamp: str | None = None
    ) -> SegmentRecord:
        stamp = stamp or segment.stamp
        record = SegmentRecord(segment.segment, data_file, self.planned_at, self.fingerprint, stamp)
        return replace(record, headers=tuple(sorted(self.headers.get(segment.key, ()))))

    def available(self, segment: TopicSegment) -> range:
        """Those of a segment's offsets that the topic still has."""
        if segment.generation != self.generation:
            return range(0)
        return range(max(segment.start, self.extent[segment.partition][0]), segment.stop)

    def workers(self, segments: Sequence[TopicSegment]) -> int:
        return max(
            1, min(self._max_workers, len({s.partition for s in segments if not s.is_unchanged}))
        )

    def report(self, segments: list[TopicSegment], chosen: list[TopicSegment]) -> TablePlan:
        plans = tuple(
            SegmentPlan(
                s.key,
                f"_partition = {s.partition} AND _offset >= {s.start} AND _offset < {s.stop}",
                s.rows,
                not s.is_unchanged,
                s.reason,
            )
            for s in chosen
        )
        return TablePlan(
            self.name,
            "offsets",
            sum(plan.read for plan in plans),
            plans,
            tuple(segment.key for segment in segments),
            0,
            self.workers(chosen),
            "committed messages, up to the offsets that the topic had when the run was planned.",
            tuple(self.warnings),
        )

    def _declared(self) -> dict[str, pa.Field]:
        if self.settings.primary_key:
            raise ConfigError(
                "a topic's table keeps every message, so it takes no `primary_key`. Remove it, "
                "and pick the latest row of each key in a transform.",
                "primary_key",
            )
        types = self.rules.types_of(parse_types(self.settings.types))
        for name in types:
            if name.lower() in ADDED_COLUMNS.names:
                raise ConfigError(f"the type of {name} is fixed. Remove it.", f"types.{name}")
        return {name.lower(): pa.field(name, kind) for name, kind in types.items()}

    def _resume(self) -> dict[int, int]:
        """Take in the published table, and return the offsets at which reading continues."""
        manifest = self.state.manifest
        if manifest is None:
            return self._starts(self._source.start)
        if manifest.layout != self.layout:
            if manifest.rows and not self.options.allow_shrink:
                raise OffsetBreakError(
                    f"its {manifest.rows:,} rows came from another kind of source. Give the "
                    "topic's table another name or, to replace them, repeat with --allow-shrink."
                )
            return self._starts(self._source.start)
        memo = manifest.memo
        self.stored, self.generation = list(map(segment_of, manifest.records)), memo["generation"]
        self.fields = self.fields.with_published(
            manifest.columns, [r.data_file for r in manifest.records]
        )
        saved = {int(number): offset for number, offset in memo["offsets"].items()}
        if (cause := self._discontinuity(memo, saved)) is None:
            return dict.fromkeys(self.extent, 0) | saved
        start = self._source.start
        if start == "latest" and memo["topic"] == self.topic.name:
            start = "earliest"  # all that it has came after the table began
        where = f"its {start} offsets" if isinstance(start, str) else "the offsets in `start`"
        if not self.options.allow_shrink:
            raise OffsetBreakError(
                f"{cause}. Check `url` and `topic`. To keep the table's rows and go on with this "
                f"topic from {where}, repeat with --allow-shrink."
            )
        self.warnings.append(f"{cause}. It is read from {where}.")
        self.generation += 1
        return self._starts(start)

    def _discontinuity(self, memo: Mapping[str, Any], saved: Mapping[int, int]) -> str | None:
        """Why the topic does not continue the table, if it does not."""
        name = self.topic.name
        if memo["topic"] != name:
            return f"the table was read from topic {memo['topic']}, and `topic` is now {name}"
        for number, offset in saved.items():
            if number not in self.extent:
                return f"topic {name} has no partition {number} any more, so it was recreated"
            if (end := self.extent[number][1]) < offset:
                return (
                    f"partition {number} of {name} ends at offset {end}, and the table goes on at "
                    f"{offset}, so the topic was recreated or truncated"
                )
        stamps = {s.partition: s.stamp for s in self.stored if s.stamp and self.available(s)}
        if rewritten := self._rewritten(list(stamps.items())):
            return (
                f"partition {rewritten[0]} of {name} has other messages than were loaded from it, "
                "so the topic was recreated or truncated"
            )
        return None

    def _rewritten(self, stamps: list[tuple[int, str]]) -> list[int]:
        return (
            self.topic.rewritten_partitions(stamps, self.extent) if self._fetches_messages else []
        )

    def _starts(self, start: str | Mapping[int, int]) -> dict[int, int]:
        offsets = self.extent
        if isinstance(start, str):
            return {number: ends[start == "latest"] for number, ends in offsets.items()}
        for number, offset in start.items():
            if number not in offsets:
                cause = f"has partitions 0 to {len(offsets) - 1}, and no {number}"
            elif not (ends := offsets[number])[0] <= offset <= ends[1]:
                cause = f"has offsets {ends[0]} to {ends[1]} in partition {number}, and no {offset}"
            else:
                continue
            raise ConfigError(f"topic {self.topic.name} {cause}. Correct `start`.", "source.start")
        return {number: start.get(number, first) for number, (first, _) in offsets.items()}

    def _take_staged(self) -> None:
        """Take in the staged segments that continue from those already in the lake."""
        records, fingerprint = self.state.staged(self.layout).records.values(), self.fingerprint
        staged = [r for r in records if r.fingerprint == fingerprint and self.state.holds(r)]
        if self._rewritten([(segment_of(r).partition, r.stamp) for r in staged if r.stamp]):
            return
        for record in sorted(staged, key=lambda record: record.key):
            new = segment_of(record)
            log = [s for s in self.stored if s.log == new.log]
            replaced = [
                segment for segment in log if segment.stop > new.start and segment.start < new.stop
            ]
            offset = self.offsets.get(new.partition, -1)
            if replaced:
                follows = replaced[0].start == new.start and replaced[-1].stop <= new.stop
            else:  # the topic may have dropped the first offsets since a first run read them
                follows = new.start == offset or (not log and new.start < offset <= new.stop)
            current = new.generation == self.generation and new.partition in self.extent
            if current and new.stop > self.extent[new.partition][1]:
                continue
            if follows and current and self.widen_for(record.data_file):
                self.offsets[new.partition] = max(offset, new.stop)
                self.headers[new.key] = set(record.headers)
                self.stored = [segment for segment in self.stored if segment not in replaced] + [
                    new
                ]
                self.stored.sort(key=lambda segment: (*segment.log, segment.start))

    def _check_gaps(self) -> None:
        firsts = {n: first for n, (first, _) in self.extent.items()}
        if not (skips := {n: first for n, first in firsts.items() if first > self.offsets[n]}):
            return
        gaps = [f"{self.offsets[n]} to {first - 1} of partition {n}" for n, first in skips.items()]
        named = ", ".join(gaps[:_GAPS_NAMED])
        if len(gaps) > _GAPS_NAMED:
            named += f" and those of {len(gaps) - _GAPS_NAMED} more"
        cause = f"topic {self.topic.name} dropped offsets {named} before they were loaded"
        if not self.options.allow_shrink:
            raise OffsetBreakError(
                f"{cause}. To keep the table's rows and go on without those messages, repeat "
                "with --allow-shrink. Then run more often, or have the topic keep more."
            )
        self.warnings.append(f"{cause}. The table goes on without them.")
        self.offsets |= skips

    def _marked_for_reading(self, segment: TopicSegment) -> TopicSegment:
        """The segment, marked for reading if its data file is damaged or the run is full."""
        [data_file], read = segment.carry, self.available(segment)
        full, state = self.options.full, self.state
        if not is_intact(data_file, state.files) or (full and not state.is_sound(data_file)):
            return replace(segment, carry=(), read=read, reason=DAMAGED, lost_rows=data_file.rows)
        if full and read:
            return replace(segment, read=read, overlaps=True, reason="a full run")
        if read and state.manifest and state.manifest.memo.get("rules", "") != self._rules_identity:
            return replace(segment, read=read, overlaps=True, reason="the column rules changed")
        return segment
