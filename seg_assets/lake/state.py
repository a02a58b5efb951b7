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
from seg_assets.lake.records import KEPT, Failure, Manifest, Note, Part, Receipt, RunFailure, Step
from seg_assets.lake.store import Entry
from seg_assets.lake.table import LakeTable, Published, is_intact, schema_of
from seg_assets.lake.writer import DATA, read_back

JOURNAL = "_segments/journal"


@dataclass(frozen=True)
class Waiting:
    """The latest word on each segment since it was last published."""

    receipts: Mapping[str, Receipt]
    failures: Mapping[str, Failure]
    picked: frozenset[str]


@dataclass(frozen=True)
class State:
    table: LakeTable
    published: Published | None
    notes: dict[str, Note]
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
                    notes[path] = without_future_reads(codec.load_note(data))
                except codec.DAMAGE:  # it only spared a read
                    notes[path] = Note("")
        failures = {note.run.step: note.run for note in notes.values() if note.run}
        notes = {path: note for path, note in notes.items() if not note.run}
        return cls(table, table.published(), notes, failures)

    @property
    def manifest(self) -> Manifest | None:
        return self.published.manifest if self.published else None

    @property
    def receipts(self) -> tuple[Receipt, ...]:
        return self.manifest.receipts if self.manifest else ()

    @cached_property
    def by_key(self) -> dict[str, Receipt]:
        return {receipt.key: receipt for receipt in self.receipts}

    @cached_property
    def files(self) -> dict[str, Entry]:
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

    def holds(self, receipt: Receipt) -> bool:
        return is_intact(receipt.part, self.files)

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

    def is_lost(self, receipt: Receipt) -> bool:
        """Whether its file is gone or damaged, and its rows are in no compacted file either."""
        assert self.published
        was_replaced = receipt.part.path not in self.published.live.paths
        return not (self.holds(receipt) or (was_replaced and self.compacted_files))

    def examine(self, part: Part) -> bool:
        """Whether the file has the rows that were written. If not, it is no longer held."""
        if (key := (part.path, part.version)) not in self._examined:
            found = read_back(self.table.store, part, schema_of(part.columns))
            self._examined[key] = found is not None and found.version == part.version
        if not self._examined[key]:
            self.files.pop(part.path or "", None)
        return self._examined[key]

    def waiting(self, layout: str) -> Waiting:
        same = self.manifest and self.manifest.layout == layout
        merged = {r.key: r.checked_at for r in self.receipts} if same else {}
        receipts: dict[str, Receipt] = {}
        failures: dict[str, Failure] = {}
        picked: set[str] = set()
        for note in self.notes.values():
            if note.layout != layout:
                continue
            for receipt in note.receipts:
                if receipt.key not in merged or receipt.checked_at > merged[receipt.key]:
                    receipts[receipt.key] = receipt
                    failures.pop(receipt.key, None)
                    picked.update([receipt.key] * note.picked)
            for failure in note.failures:
                if failure.key not in merged or failure.at > merged[failure.key]:
                    failures[failure.key] = failure
                    picked.update([failure.key] * note.picked)
        return Waiting(receipts, failures, frozenset(picked))

    def note(self, note: Note) -> None:
        path = f"{JOURNAL}/{time.time_ns()}-{uuid4().hex[:8]}.json"
        self.table.store.sync([r.part.path for r in note.receipts if r.part.path])
        self.table.store.write(path, codec.dump_note(note))
        self.notes[path] = note

    def tidy(self, layout: str, open_keys: Collection[str]) -> None:
        """Leave of the notes that we know only the latest word on these segments."""
        waiting, old = self.waiting(layout), list(self.notes)
        for picked in (False, True):
            keys = {key for key in open_keys if (key in waiting.picked) == picked}
            receipts = tuple(r for key, r in waiting.receipts.items() if key in keys)
            failures = tuple(f for key, f in waiting.failures.items() if key in keys)
            if receipts or failures:
                self.note(Note(layout, receipts, failures, picked))
        for path in old:
            self.table.store.delete(path)
            del self.notes[path]


def record_failure(table: LakeTable, failure: RunFailure) -> None:
    table.store.write(_failure_path(failure.step), codec.dump_note(Note("", run=failure)))


def forget_failure(table: LakeTable, step: Step) -> None:
    with suppress(LoadError):  # the next run tries again
        table.store.delete(_failure_path(step))


def _failure_path(step: Step) -> str:
    return f"{JOURNAL}/failed-{step}.json"
