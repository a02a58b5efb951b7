"""Set what the lake holds against what the topic has, and fix the offsets that a run reads.

A manifest's memo has the next offset of each partition, for just the files that it lists. So
whichever manifest stands, even one that was rewritten with no commit, its offsets are right.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, cast

import pyarrow as pa
from xxhash import xxh3_64_hexdigest

from seg_assets.config.project import Project
from seg_assets.core.errors import ConfigError, LoadError
from seg_assets.core.plan import MAX_SEGMENTS
from seg_assets.lake.records import DataFile, SegmentRecord
from seg_assets.lake.state import State
from seg_assets.lake.table import is_intact
from seg_assets.loaders.kafka.access import topic_of
from seg_assets.loaders.kafka.fields import OWN, Fields
from seg_assets.loaders.kafka.segments import MOST_OFFSETS, TopicSegment, extended, span_of
from seg_assets.pipeline.compare import DAMAGED
from seg_assets.pipeline.mode_context import layout_of
from seg_assets.pipeline.options import RunOptions
from seg_assets.pipeline.reports import SegmentPlan, TablePlan
from seg_assets.runtime.pool import allowed_workers
from seg_assets.sources.kafka.settings import KafkaSource
from seg_assets.sql.types import parse_types

_GAPS_NAMED = 5


class BreakError(LoadError):
    """The topic does not go on where the table ends."""


class TopicPlan:
    def __init__(
        self, project: Project, name: str, state: State, options: RunOptions, *, reads: bool = True
    ) -> None:
        """Unless it `reads`, it fetches no message, and goes by the offsets alone."""
        self._reads = reads
        self.at, self.layout = datetime.now(UTC), layout_of(project, name)
        self.name, self.state, self.options = name, state, options
        self.settings = project.tables[name]
        self._source = cast(KafkaSource, self.settings.source)
        self._max_workers = allowed_workers(options.workers, project.max_parallel(name))
        self.fields = Fields(self._declared())
        self.topic = topic_of(self._source, project.connection(name), project.environment)
        self.extent = self.topic.extent()
        self.warnings: list[str] = []
        self.held: list[TopicSegment] = []
        self.generation = 0
        self.offsets = self._resume()
        """Where each partition goes on."""

    @property
    def memo(self) -> dict[str, Any]:
        return {
            "topic": self.topic.name,
            "generation": self.generation,
            "offsets": {str(number): offset for number, offset in self.offsets.items()},
        }

    @property
    def lineage(self) -> str:
        """A waiting segment counts only while this is what it was read under."""
        manifest = self.state.manifest
        base = (manifest.version, manifest.memo) if manifest else self._source.start
        own = base, self.topic.name, self.generation, dict(self.settings.types)
        return xxh3_64_hexdigest(repr(own).encode())

    def cut(self) -> list[TopicSegment]:
        """Every segment after the run. Moves `offsets` to where they end."""
        self._take_waiting()
        if not self.options.waiting_only:
            self._check_gaps()
        picked = self.options.picked.get(self.name, ())
        logs: dict[tuple[int, int], list[TopicSegment]] = {}
        for span in self.held:
            logs.setdefault((span.generation, span.partition), []).append(self._checked(span))
        for number, (_, end) in {} if self.options.waiting_only else self.extent.items():
            log, start = (self.generation, number), self.offsets[number]
            if end - start > MOST_OFFSETS * MAX_SEGMENTS:
                raise ConfigError(f"partition {number} is too long to load. Set `start`.", "source")
            logs[log] = extended(logs.get(log, ()), TopicSegment(*log, start, end), picked)
            self.offsets[number] = max(start, end)
        return [span for log in sorted(logs) for span in logs[log]]

    def admit(self, data_file: DataFile) -> bool:
        """Widen the columns for this file, unless one of them would have to become text."""
        if (fields := self.fields.joined(data_file)) is None:
            return False
        self.fields = fields
        return True

    def record(
        self, segment: TopicSegment, data_file: DataFile, witness: str | None = None
    ) -> SegmentRecord:
        witness = witness or segment.witness
        return SegmentRecord(segment.segment, data_file, self.at, self.lineage, witness)

    def available(self, span: TopicSegment) -> range:
        """Those of its offsets that the topic still has."""
        if span.generation != self.generation:
            return range(0)
        return range(max(span.start, self.extent[span.partition][0]), span.stop)

    def workers(self, spans: Sequence[TopicSegment]) -> int:
        return max(1, min(self._max_workers, len({s.partition for s in spans if not s.is_done})))

    def plan(self, spans: list[TopicSegment], chosen: list[TopicSegment]) -> TablePlan:
        segments = tuple(
            SegmentPlan(
                s.key,
                f"_partition = {s.partition} AND _offset >= {s.start} AND _offset < {s.stop}",
                s.rows,
                not s.is_done,
                s.reason,
            )
            for s in chosen
        )
        return TablePlan(
            self.name,
            "offsets",
            sum(segment.read for segment in segments),
            segments,
            tuple(span.key for span in spans),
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
        types = parse_types(self.settings.types)
        for name in types:
            if name.lower() in OWN.names:
                raise ConfigError(f"the type of {name} is fixed. Remove it.", f"types.{name}")
        return {name.lower(): pa.field(name, kind) for name, kind in types.items()}

    def _resume(self) -> dict[int, int]:
        manifest = self.state.manifest
        if manifest is None:
            return self._starts(self._source.start)
        if manifest.layout != self.layout:
            if manifest.rows and not self.options.allow_shrink:
                raise BreakError(
                    f"its {manifest.rows:,} rows came from another kind of source. Give the "
                    "topic's table another name or, to replace them, repeat with --allow-shrink."
                )
            return self._starts(self._source.start)
        memo = manifest.memo
        self.held, self.generation = list(map(span_of, manifest.records)), memo["generation"]
        self.fields = self.fields.holding(manifest.columns, [r.data_file for r in manifest.records])
        saved = {int(number): offset for number, offset in memo["offsets"].items()}
        if (cause := self._discontinuity(memo, saved)) is None:
            return dict.fromkeys(self.extent, 0) | saved
        start = self._source.start
        if start == "latest" and memo["topic"] == self.topic.name:
            start = "earliest"  # all that it has came after the table began
        where = f"its {start} offsets" if isinstance(start, str) else "the offsets in `start`"
        if not self.options.allow_shrink:
            raise BreakError(
                f"{cause}. Check `url` and `topic`. To keep the table's rows and go on with this "
                f"topic from {where}, repeat with --allow-shrink."
            )
        self.warnings.append(f"{cause}. It is read from {where}.")
        self.generation += 1
        return self._starts(start)

    def _discontinuity(self, memo: Mapping[str, Any], saved: Mapping[int, int]) -> str | None:
        name = self.topic.name
        if memo["topic"] != name:
            return f"the table was read from topic {memo['topic']}, and `topic` is now {name}"
        for number, offset in saved.items():
            if number not in self.extent:
                return f"topic {name} has no partition {number} any more, so it was made anew"
            if (end := self.extent[number][1]) < offset:
                return (
                    f"partition {number} of {name} ends at offset {end}, and the table goes on at "
                    f"{offset}, so the topic was made anew or cut short"
                )
        witnesses = {s.partition: s.witness for s in self.held if s.witness and self.available(s)}
        if others := self._disowned(list(witnesses.items())):
            return (
                f"partition {others[0]} of {name} has other messages than were loaded from it, so "
                "the topic was made anew or cut short"
            )
        return None

    def _disowned(self, witnesses: list[tuple[int, str]]) -> list[int]:
        return self.topic.disowned(witnesses, self.extent) if self._reads else []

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

    def _take_waiting(self) -> None:
        """Segments that a run read and did not publish, where they go on from what is held."""
        noted, lineage = self.state.staged(self.layout).records.values(), self.lineage
        waiting = [r for r in noted if r.fingerprint == lineage and self.state.holds(r)]
        if self._disowned([(span_of(r).partition, r.stamp) for r in waiting if r.stamp]):
            return
        for record in sorted(waiting, key=lambda record: record.key):
            new = span_of(record)
            log = [s for s in self.held if (s.generation, s.partition) == _log(new)]
            replaced = [span for span in log if span.stop > new.start and span.start < new.stop]
            offset = self.offsets.get(new.partition, -1)
            if replaced:
                follows = replaced[0].start == new.start and replaced[-1].stop <= new.stop
            else:  # the topic may have dropped the first offsets since a first run read them
                follows = new.start == offset or (not log and new.start < offset <= new.stop)
            current = new.generation == self.generation and new.partition in self.extent
            if current and new.stop > self.extent[new.partition][1]:
                continue
            if follows and current and (fields := self.fields.joined(record.data_file)):
                self.fields, self.offsets[new.partition] = fields, max(offset, new.stop)
                self.held = [span for span in self.held if span not in replaced] + [new]
                self.held.sort(key=lambda span: (*_log(span), span.start))

    def _check_gaps(self) -> None:
        firsts = {n: first for n, (first, _) in self.extent.items()}
        if not (skips := {n: first for n, first in firsts.items() if first > self.offsets[n]}):
            return
        gaps = [f"{self.offsets[n]} to {first - 1} of partition {n}" for n, first in skips.items()]
        more = f" and those of {len(gaps) - _GAPS_NAMED} more" * (len(gaps) > _GAPS_NAMED)
        cause = (
            f"topic {self.topic.name} dropped offsets {', '.join(gaps[:_GAPS_NAMED])}{more} "
            "before they were loaded"
        )
        if not self.options.allow_shrink:
            raise BreakError(
                f"{cause}. To keep the table's rows and go on without those messages, repeat "
                "with --allow-shrink. Then run more often, or have the topic keep more."
            )
        self.warnings.append(f"{cause}. The table goes on without them.")
        self.offsets |= skips

    def _checked(self, span: TopicSegment) -> TopicSegment:
        [data_file], read = span.carry, self.available(span)
        full, state = self.options.full, self.state
        if not is_intact(data_file, state.files) or (full and not state.is_sound(data_file)):
            return replace(span, carry=(), read=read, reason=DAMAGED, at_least=data_file.rows)
        if full and read:
            return replace(span, read=read, overlaps=True, reason="a full run")
        return span


def _log(span: TopicSegment) -> tuple[int, int]:
    return span.generation, span.partition
