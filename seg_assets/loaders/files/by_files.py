"""Plan `files` mode: find the files that are new, changed, renamed, replaced or gone.

Rows leave the table only once what replaces them has been read.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cached_property

from seg_assets.core.errors import LoadError
from seg_assets.core.files import FileRecord, ListedFile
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


class FilesPlanner:
    """Puts whole files into buckets, and decides which of them have to be read."""

    def __init__(self, listing: Listing, mode: Files, options: RunOptions) -> None:
        self._listing, self._mode, self._options = listing, mode, options
        self._state = state = listing.state
        self._same_buckets = bool(state.manifest and state.manifest.layout == mode.layout())
        accumulated = bool(state.manifest and state.manifest.accumulates_files)
        records = state.records if accumulated else ()
        self._segment_of = {file.name: record for record in records for file in record.files}
        """By source file, the published segment that has its rows."""
        self._recorded = dict(listing.recorded) if accumulated else {}
        self._recorded |= self._still_dropped()
        self._renamed = self._find_renamed()
        self._members: dict[str, list[str]] = {
            r.key: [file.name for file in r.files] for r in records if self._same_buckets
        }

    def buckets(self, failed: Mapping[str, str]) -> list[Bucket]:
        files, recorded = self._listing.files, self._recorded
        unread = {*failed, *self._listing.unsettled}
        names = self._staying(unread)
        reasons = {
            name: reason
            for name in names
            if name in files and name not in unread and (reason := self._reason_to_read(name))
        }
        if any(file.rows and (n in reasons or n not in names) for n, file in recorded.items()):
            for name in names - unread:
                has_rows = name in files and name in recorded and recorded[name].rows
                if has_rows and self._segment_of[name].as_read:
                    reasons.setdefault(name, "rows that had replaced some of its own may be gone")
        placed = {name for members in self._members.values() for name in members}
        sizes = {name: (files.get(name) or recorded[name]).size for name in names}
        self._mode.place(self._members, sizes, sorted(names - placed, key=natural))
        return [
            self._bucket(key, staying, reasons, failed)
            for key, members in self._members.items()
            if (staying := [name for name in members if name in names])
        ]

    def _staying(self, unread: Collection[str]) -> set[str]:
        """The files that the table has after the run, given those that cannot be read now."""
        files, recorded, table = self._listing.files, self._recorded, self._listing.table
        moved = {old.name for new, old in self._renamed.items() if new not in unread}
        names = set(files)
        pattern = self._listing.source.replace_by
        if table.on_delete == "keep":
            # A correction with no rows still stands in for the versions before it.
            empty = {n for n, f in recorded.items() if pattern and f.stamp and not f.dropped}
            names |= ({name for name, file in recorded.items() if file.rows} | empty) - moved
        names |= {old.name for new, old in self._renamed.items() if new in unread}
        if pattern:
            in_force = (
                n
                for n in names
                if n not in recorded or not recorded[n].dropped or self._reason_to_read(n)
            )
            for group in versions(in_force, pattern):
                loaded = [n for n in group if n not in unread or self._has_loaded(n)]
                names -= set(group[group.index(loaded[0]) + 1 :] if loaded else ())
        return names

    def _has_loaded(self, name: str) -> bool:
        record = self._recorded.get(name)
        return record is not None and bool(record.content) and not record.dropped

    def _reason_to_read(self, name: str) -> str | None:
        """Why a file has to be read. None if it need not be, or is not listed."""
        file, record = self._listing.files.get(name), self._recorded.get(name)
        if file is None:
            return None
        if self._options.full:
            return "a full read was asked for"
        if record is None or not (record.stamp or record.failed):
            return "a file was renamed" if name in self._renamed else "a new file"
        if record.failed:
            return "it failed last time"
        if not record.is_version(file):
            return "a file changed"
        if record.dropped:
            return None
        if record.stamp != self._listing.stamp(file):
            return "the settings changed"
        segment = self._segment_of[name]
        if not self._same_buckets and len(segment.files) > _MOST_FILES_REGROUPED:
            return "the settings changed"
        return None if self._state.holds(segment) else "its file in the lake is damaged"

    def _bucket(
        self, key: str, names: list[str], reasons: Mapping[str, str], failed: Mapping[str, str]
    ) -> Bucket:
        listed = self._listing.files
        entries, carried = [], dict[str, list[str]]()
        for name in names:
            entry = self._recorded.get(name) or FileRecord(name)
            if name in self._renamed and name in reasons:
                old = self._renamed[name]
                entry = replace(entry, content=old.content, arrived=old.arrived)
            unreadable = name in failed and name not in self._listing.unsettled
            failed_stamp = self._listing.stamp(listed[name]) if unreadable else ""
            if (entry.gone, entry.failed) != (name not in listed, failed_stamp):
                entry = replace(entry, gone=name not in listed, failed=failed_stamp)
            entries.append(entry)
            if entry.rows and name not in reasons:
                carried.setdefault(self._segment_of[name].key, []).append(name)
        segments = [self._segment_of[kept[0]] for kept in carried.values()]
        carry = [c for segment in segments for c in self._carry(segment, carried[segment.key])]
        read = [name for name in names if name in reasons]
        before = self._state.by_key.get(key) if self._same_buckets else None
        if before and not (read or carry or before.data_file.rows):
            carry = [Carry(before.data_file)]
        bucket = Bucket(
            Segment(key, Whole()),
            tuple(entries),
            tuple(Piece(listed[name]) for name in read),
            tuple(carry),
            as_read=next((segment.as_read for segment in segments if segment.as_read), None),
        )
        if before and bucket.unchanged_data_file is before.data_file:
            return bucket
        return replace(bucket, reason=reasons[read[0]] if read else "files left it, or joined it")

    def _carry(self, segment: SegmentRecord, names: list[str]) -> list[Carry]:
        """Where the lake has the rows of these files, which were published in this segment."""
        if self._state.holds(segment):
            whole = len(names) == sum(bool(file.rows) for file in segment.files)
            return [Carry(segment.data_file, None if whole else tuple(names))]
        if not self._state.is_lost(segment):
            return [Carry(data_file, tuple(names)) for data_file in self._compacted]
        if self._options.allow_shrink:
            return []
        raise LoadError(
            f"{self._state.table.uri}/{segment.data_file.path} is missing or damaged, and was the "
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
        for name, old in reversed(self._recorded.items()):
            if name not in files and old.rows:
                # One that went before the last run is the same file only if it kept its time too.
                size_and_time = (old.size, old.modified if old.gone else None)
                gone.setdefault(size_and_time, {}).setdefault(old.content, []).append(old)
        renamed: dict[str, FileRecord] = {}
        for name, file in files.items() if gone else ():
            candidates = [
                gone[k] for k in ((file.size, None), (file.size, file.modified)) if k in gone
            ]
            record = self._recorded.get(name) or FileRecord(name)
            if not candidates or record.is_version(file):
                continue
            content = self._content(file)
            identical = next(
                filter(None, (by_content.get(content) for by_content in candidates)), None
            )
            if identical and not (record.rows and record.content == content):
                renamed[name] = identical.pop()
        return renamed

    def _still_dropped(self) -> dict[str, FileRecord]:
        """Dropped files that were touched or copied, and have the bytes that they had."""
        listing = self._listing
        return {
            name: replace(record, stamp=listing.stamp(file))
            for name, record in self._recorded.items()
            if record.dropped and not record.failed and (file := listing.files.get(name))
            if record.size == file.size and not record.is_version(file)
            if self._content(file) == record.content
        }

    def _content(self, file: ListedFile) -> str:
        try:
            with self._listing.location.folder.fetched(file) as path:
                return content_of(path)
        except BadFileError:  # reading the file will report it
            return "unreadable"
