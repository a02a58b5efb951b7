"""Compare a listing with what the table holds: which files come, change, go or are replaced.

Rows leave the table only once what replaces them has been read.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cached_property

from seg_assets.core.errors import LoadError
from seg_assets.core.files import FileRecord, Listed
from seg_assets.core.plan import Segment
from seg_assets.core.slices import Whole
from seg_assets.lake.records import DataFile, SegmentRecord
from seg_assets.lake.writer import columns_of
from seg_assets.loaders.files.bucket import Bucket, Carry
from seg_assets.modes.files import Files
from seg_assets.pipeline.file_listing import Listing
from seg_assets.pipeline.options import RunOptions
from seg_assets.sources.files.names import natural, versions
from seg_assets.sources.files.options import BadFileError
from seg_assets.sources.files.pieces import Piece, content_of

# Each new bucket scans the old one that it takes rows from, so a large one is not split that way.
_MOST_FILES_REGROUPED = 250


class ByFiles:
    def __init__(self, listing: Listing, mode: Files, options: RunOptions) -> None:
        self._listing, self._mode, self._options = listing, mode, options
        self._state = state = listing.state
        self._same_buckets = bool(state.manifest and state.manifest.layout == mode.layout())
        accumulated = bool(state.manifest and state.manifest.accumulates_files)
        records = state.records if accumulated else ()
        self._homes = {file.name: record for record in records for file in record.files}
        self._held = dict(listing.held) if accumulated else {}
        self._held |= self._still_dropped()
        self._renamed = self._find_renamed()
        self._members: dict[str, list[str]] = {
            r.key: [file.name for file in r.files] for r in records if self._same_buckets
        }

    def buckets(self, failed: Mapping[str, str]) -> list[Bucket]:
        files, held = self._listing.files, self._held
        unread = {*failed, *self._listing.unsettled}
        names = self._staying(unread)
        reasons = {
            n: why for n in names if n in files and n not in unread and (why := self._why(n))
        }
        if any(file.rows and (n in reasons or n not in names) for n, file in held.items()):
            for name in names - unread:
                if name in files and name in held and held[name].rows and self._homes[name].as_read:
                    reasons.setdefault(name, "rows that had replaced some of its own may be gone")
        placed = {name for members in self._members.values() for name in members}
        sizes = {name: (files.get(name) or held[name]).size for name in names}
        self._mode.place(self._members, sizes, sorted(names - placed, key=natural))
        return [
            self._bucket(key, staying, reasons, failed)
            for key, members in self._members.items()
            if (staying := [name for name in members if name in names])
        ]

    def _staying(self, unread: Collection[str]) -> set[str]:
        files, held, table = self._listing.files, self._held, self._listing.table
        moved = {old.name for new, old in self._renamed.items() if new not in unread}
        names = set(files)
        pattern = self._listing.source.replace_by
        if table.on_delete == "keep":
            # A correction with no rows still stands in for the versions before it.
            empty = {n for n, f in held.items() if pattern and f.stamp and not f.dropped}
            names |= ({name for name, file in held.items() if file.rows} | empty) - moved
        names |= {old.name for new, old in self._renamed.items() if new in unread}
        if pattern:
            in_force = (n for n in names if n not in held or not held[n].dropped or self._why(n))
            for group in versions(in_force, pattern):
                loaded = [n for n in group if n not in unread or self._has_loaded(n)]
                names -= set(group[group.index(loaded[0]) + 1 :] if loaded else ())
        return names

    def _has_loaded(self, name: str) -> bool:
        held = self._held.get(name)
        return held is not None and bool(held.content) and not held.dropped

    def _why(self, name: str) -> str | None:
        """Why a file that is listed has to be read."""
        file, held = self._listing.files.get(name), self._held.get(name)
        if file is None:
            return None
        if self._options.full:
            return "a full read was asked for"
        if held is None or not (held.stamp or held.failed):
            return "a file was renamed" if name in self._renamed else "a new file"
        if held.failed:
            return "it failed last time"
        if not held.is_version(file):
            return "a file changed"
        if held.dropped:
            return None
        if held.stamp != self._listing.stamp(file):
            return "the settings changed"
        if not self._same_buckets and len(self._homes[name].files) > _MOST_FILES_REGROUPED:
            return "the settings changed"
        return None if self._state.holds(self._homes[name]) else "its file in the lake is damaged"

    def _bucket(
        self, key: str, names: list[str], reasons: Mapping[str, str], failed: Mapping[str, str]
    ) -> Bucket:
        listed = self._listing.files
        entries, carried = [], dict[str, list[str]]()
        for name in names:
            entry = self._held.get(name) or FileRecord(name)
            if name in self._renamed and name in reasons:
                old = self._renamed[name]
                entry = replace(entry, content=old.content, arrived=old.arrived)
            unreadable = name in failed and name not in self._listing.unsettled
            bad = self._listing.stamp(listed[name]) if unreadable else ""
            if (entry.gone, entry.failed) != (name not in listed, bad):
                entry = replace(entry, gone=name not in listed, failed=bad)
            entries.append(entry)
            if entry.rows and name not in reasons:
                carried.setdefault(self._homes[name].key, []).append(name)
        homes = [self._homes[kept[0]] for kept in carried.values()]
        carry = [c for home in homes for c in self._carry(home, carried[home.key])]
        read = [name for name in names if name in reasons]
        before = self._state.by_key.get(key) if self._same_buckets else None
        if before and not (read or carry or before.data_file.rows):
            carry = [Carry(before.data_file)]
        bucket = Bucket(
            Segment(key, Whole()),
            tuple(entries),
            tuple(Piece(listed[name]) for name in read),
            tuple(carry),
            thinned=next((home.as_read for home in homes if home.as_read), None),
        )
        if before and bucket.as_it_is is before.data_file:
            return bucket
        return replace(bucket, reason=reasons[read[0]] if read else "files left it, or joined it")

    def _carry(self, home: SegmentRecord, names: list[str]) -> list[Carry]:
        if self._state.holds(home):
            whole = len(names) == sum(bool(file.rows) for file in home.files)
            return [Carry(home.data_file, None if whole else tuple(names))]
        if not self._state.is_lost(home):
            return [Carry(data_file, tuple(names)) for data_file in self._compacted]
        if self._options.allow_shrink:
            return []
        raise LoadError(
            f"{self._state.table.uri}/{home.data_file.path} is missing or damaged, and was the "
            f"only copy of the rows of {names[0]}. Restore either, or go on without them with "
            "--allow-shrink."
        )

    @cached_property
    def _compacted(self) -> list[DataFile]:
        """The files that another tool has put in the place of ours."""
        published = self._state.published
        assert published
        columns = columns_of(published.live.schema)
        return [DataFile(columns, rows=1, path=path) for path in self._state.compacted_files]

    def _find_renamed(self) -> dict[str, FileRecord]:
        """New or changed files with the very bytes of one that has gone."""
        files = self._listing.files
        gone: dict[tuple[int, float | None], dict[str, list[FileRecord]]] = {}
        for name, old in reversed(self._held.items()):
            if name not in files and old.rows:
                # One that went before the last run is the same file only if it kept its time too.
                look = (old.size, old.modified if old.gone else None)
                gone.setdefault(look, {}).setdefault(old.content, []).append(old)
        renamed: dict[str, FileRecord] = {}
        for name, file in files.items() if gone else ():
            alike = [gone[k] for k in ((file.size, None), (file.size, file.modified)) if k in gone]
            held = self._held.get(name) or FileRecord(name)
            if not alike or held.is_version(file):
                continue
            content = self._content(file)
            twins = next(filter(None, (some.get(content) for some in alike)), None)
            if twins and not (held.rows and held.content == content):
                renamed[name] = twins.pop()
        return renamed

    def _still_dropped(self) -> dict[str, FileRecord]:
        """Dropped files that were touched or copied, and have the bytes that they had."""
        listing = self._listing
        return {
            name: replace(held, stamp=listing.stamp(file))
            for name, held in self._held.items()
            if held.dropped and not held.failed and (file := listing.files.get(name))
            if held.size == file.size and not held.is_version(file)
            if self._content(file) == held.content
        }

    def _content(self, file: Listed) -> str:
        try:
            with self._listing.location.folder.fetched(file) as path:
                return content_of(path)
        except BadFileError:  # reading it will say so
            return "unreadable"
