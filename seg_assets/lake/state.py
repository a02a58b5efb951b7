"""All that the lake knows of a table: what is published, and what waits in the journal."""

import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self
from uuid import uuid4

from seg_assets.core.errors import LoadError
from seg_assets.lake import codec
from seg_assets.lake.clock import without_future_reads
from seg_assets.lake.records import (
    KEPT,
    DataFile,
    Failure,
    JournalEntry,
    Manifest,
    RunFailure,
    SegmentRecord,
    Step,
)
from seg_assets.lake.store import FileInfo
from seg_assets.lake.table import LakeTable, Published, is_intact, schema_of
from seg_assets.lake.writer import DATA, read_back

JOURNAL = "_segments/journal"


@dataclass(frozen=True)
class Staged:
    """The latest word on each segment since it was last published."""

    records: Mapping[str, SegmentRecord]
    failures: Mapping[str, Failure]
    picked: frozenset[str]


@dataclass(frozen=True)
class State:
    table: LakeTable
    published: Published | None
    notes: dict[str, JournalEntry]
    failures: Mapping[Step, RunFailure] = field(default_factory=dict)
    _examined: dict[tuple[str | None, str], bool] = field(default_factory=dict)

    @classmethod
    def read(cls, table: LakeTable) -> Self:
        # The journal first: a merge commits and then clears it, so nothing is missed in between.
        notes, store = {}, table.store
        paths = sorted(path for path in store.list(JOURNAL) if path.endswith(".json"))
        for path, data in store.each(store.read, paths).items():
            if data is not None:
                try:
                    notes[path] = without_future_reads(codec.load_journal_entry(data))
                except codec.DAMAGE:  # it only spared a read
                    notes[path] = JournalEntry("")
        failures = {note.run.step: note.run for note in notes.values() if note.run}
        notes = {path: note for path, note in notes.items() if not note.run}
        return cls(table, table.published(), notes, failures)

    @property
    def manifest(self) -> Manifest | None:
        return self.published.manifest if self.published else None

    @property
    def records(self) -> tuple[SegmentRecord, ...]:
        return self.manifest.records if self.manifest else ()

    @cached_property
    def by_key(self) -> dict[str, SegmentRecord]:
        return {record.key: record for record in self.records}

    @cached_property
    def files(self) -> dict[str, FileInfo]:
        return self.table.store.list(DATA)

    def deduplicated(self, primary_key: tuple[str, ...]) -> set[str]:
        """The published files that share no such key among themselves."""
        manifest = self.manifest
        # A full load checks no key, though its manifest may name one.
        checked = manifest and (manifest.accumulates or KEPT.key in self.by_key)
        return (
            manifest.paths
            if manifest and checked and manifest.primary_key == primary_key
            else set()
        )

    def holds(self, record: SegmentRecord) -> bool:
        return is_intact(record.data_file, self.files)

    @property
    def foreign_changes(self) -> str | None:
        return self.published.foreign_changes if self.published else None

    @property
    def compacted_files(self) -> list[str]:
        """The files that another tool has put in the place of ours, if they can be read."""
        published = self.published
        if published is None or not published.live.files_are_plain:
            return []
        return sorted(published.live.paths - published.manifest.paths)

    def is_lost(self, record: SegmentRecord) -> bool:
        """Whether its file is gone or damaged, and its rows are in no compacted file either."""
        assert self.published
        was_replaced = record.data_file.path not in self.published.live.paths
        return not (self.holds(record) or (was_replaced and self.compacted_files))

    def examine(self, data_file: DataFile) -> bool:
        """Whether the file has the rows that were written. If not, it is no longer held."""
        if (key := (data_file.path, data_file.version)) not in self._examined:
            found = read_back(self.table.store, data_file, schema_of(data_file.columns))
            self._examined[key] = found is not None and found.version == data_file.version
        if not self._examined[key]:
            self.files.pop(data_file.path or "", None)
        return self._examined[key]

    def waiting(self, layout: str) -> Staged:
        same = self.manifest and self.manifest.layout == layout
        merged = {r.key: r.checked_at for r in self.records} if same else {}
        records: dict[str, SegmentRecord] = {}
        failures: dict[str, Failure] = {}
        picked: set[str] = set()
        for note in self.notes.values():
            if note.layout != layout:
                continue
            for record in note.records:
                if record.key not in merged or record.checked_at > merged[record.key]:
                    records[record.key] = record
                    failures.pop(record.key, None)
                    picked.update([record.key] * note.picked)
            for failure in note.failures:
                if failure.key not in merged or failure.at > merged[failure.key]:
                    failures[failure.key] = failure
                    picked.update([failure.key] * note.picked)
        return Staged(records, failures, frozenset(picked))

    def note(self, note: JournalEntry) -> None:
        path = f"{JOURNAL}/{time.time_ns()}-{uuid4().hex[:8]}.json"
        self.table.store.sync([r.data_file.path for r in note.records if r.data_file.path])
        self.table.store.write(path, codec.dump_journal_entry(note))
        self.notes[path] = note

    def tidy(self, layout: str, open_keys: Collection[str]) -> None:
        """Leave of the notes that we know only the latest word on these segments."""
        waiting, old = self.waiting(layout), list(self.notes)
        for picked in (False, True):
            keys = {key for key in open_keys if (key in waiting.picked) == picked}
            records = tuple(r for key, r in waiting.records.items() if key in keys)
            failures = tuple(f for key, f in waiting.failures.items() if key in keys)
            if records or failures:
                self.note(JournalEntry(layout, records, failures, picked))
        for path in old:
            self.table.store.delete(path)
            del self.notes[path]


def record_failure(table: LakeTable, failure: RunFailure) -> None:
    table.store.write(
        _failure_path(failure.step), codec.dump_journal_entry(JournalEntry("", run=failure))
    )


def forget_failure(table: LakeTable, step: Step) -> None:
    with suppress(LoadError):  # the next run tries again
        table.store.delete(_failure_path(step))


def _failure_path(step: Step) -> str:
    return f"{JOURNAL}/failed-{step}.json"
