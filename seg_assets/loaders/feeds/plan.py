"""Decide, for each segment of a feed, which members are read and which keep their rows.

Rows leave the table only once what replaces them has been read.
"""

from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from seg_assets.core.errors import LoadError
from seg_assets.core.plan import Segment
from seg_assets.core.segment_info import SegmentInfo
from seg_assets.core.slices import Whole
from seg_assets.lake.records import KEPT, Member
from seg_assets.loaders.feeds.cut import FeedCut
from seg_assets.loaders.feeds.member_index import (
    StoredMember,
    StoredMembers,
    by_member,
    by_segment,
    in_compacted_files,
)
from seg_assets.loaders.feeds.members import UNNAMED, Members
from seg_assets.loaders.feeds.segment import FeedSegment, lost_rows_error
from seg_assets.modes.accounts import Accounts
from seg_assets.modes.files import Files
from seg_assets.pipeline.contracts import TableContext
from seg_assets.pipeline.windows import fills_holes, windows_asked

_NEW = "not loaded yet"
_FAILED = "it failed last time"
_UNPROVEN = "nothing proves that it is unchanged"
_FULL = "a full read was asked for"


class FeedPlanner:
    """Plans a feed's segments, with one `plan_` method for each way to cut it."""

    def __init__(self, context: TableContext, members: Members) -> None:
        name, state, options, layout = context.name, context.state, context.options, context.layout
        self._name, self._settings, self._state = name, context.project.tables[name], state
        self._members, self._options, self._stage_only = members, options, context.stage_only
        self._journal = state.staged(layout)
        self._staged = [r for r in self._journal.records.values() if state.holds(r)]
        self._picked = options.picked.get(name)
        manifest = state.manifest
        columns = dict(manifest.columns) if manifest else {}
        by_members = all(r.members or not r.data_file.rows for r in state.records)
        named = any(member.name != UNNAMED for r in state.records for member in r.members)
        self.can_keep_rows = by_members and (
            members.column in columns if members.column else not named
        )
        """Whether the published rows belong to members of the same sort, and so can be kept."""
        self._published = state.records if self.can_keep_rows else ()
        self._same_layout = bool(manifest and manifest.layout == layout)
        self.all_or_nothing = members.column is None
        """Whether one failed read keeps the table from being published."""
        self._replaces_all = False

    def plan_buckets(self, mode: Accounts | Files, base: SegmentInfo) -> list[FeedSegment]:
        """The segments of `accounts` or `files` mode, where each member is in one bucket."""
        in_windows = any(record.segment.closes_at for record in self._published)
        self._replace_all_if(in_windows or not self.can_keep_rows)
        members = self._staying(by_member(self._published, self._staged))
        return [
            self._plan_segment(
                Segment(key, Whole()),
                {name: members.get(name) or StoredMember(Member(name)) for name in names},
                partial(replace, base, key=key),
                partial(self._reason_to_read, key, in_perimeter=True),
                by_name=True,
            )
            for key, names in self._buckets(mode, members).items()
            if names
        ]

    def _buckets(self, mode: Accounts | Files, members: StoredMembers) -> dict[str, list[str]]:
        """Members stay in the bucket that they have, and the mode places the others."""
        buckets: dict[str, list[str]] = {}
        placed: set[str] = set()
        for record in (*(self._published if self._same_layout else ()), *self._staged):
            names = [m.name for m in record.members if m.name in members and m.name not in placed]
            placed.update(names)
            if names:
                buckets.setdefault(record.key, []).extend(names)
        new = [name for name in {**members, **self._members.readable} if name not in placed]
        if isinstance(mode, Files):
            mode.place(buckets, dict.fromkeys((*placed, *new), 0), new)
        else:
            mode.place(buckets, new)
        return buckets

    def plan_windows(self, cut: FeedCut) -> list[FeedSegment]:
        """The date windows, each of which is read for every member."""
        segments, context, readable = cut.cut.segments, cut.mode_context, self._members.readable
        windows = [r for r in self._published if self._same_layout and r.key != KEPT.key]
        keys = {record.key for record in windows}
        # Rows in no window of this cut: those of an earlier cut, and those of `(kept)`.
        unwindowed = self._staying(by_member((r for r in self._published if r.key not in keys), ()))
        # Those that can still be read have to be, since the days of their rows are not known.
        to_reread = {name for name in readable.keys() & unwindowed if unwindowed[name].member.rows}
        self._replace_all_if(bool(to_reread) or not self.can_keep_rows)
        by_window = by_segment(windows, self._staged)
        in_windows = (stored.member for window in by_window.values() for stored in window.values())
        read_before = {m.name for m in in_windows if m.read_at and not self._was_just_read(m)}
        elapsed, asked = windows_asked(segments, context)
        to_backfill = (
            {s.key for s in elapsed} if fills_holes(self._settings, self._options) else set()
        )
        asks_for_future = (context.last_day or context.today) > context.today

        def why(index: int, stored: StoredMember) -> str | None:
            window, member = segments[index], stored.member
            opens = segments[index - 1].closes_at if index else None
            if opens and opens > context.now and not asks_for_future and self._picked is None:
                return None
            if (member.name in to_reread or not self.can_keep_rows) and self._replaces_all:
                return _FULL
            if self._options.new_only and member.name in read_before:
                return None
            assert window.closes_at
            unfinished = member.failed or member.read_at < window.closes_at.timestamp()
            inside = window.key in asked or (window.key in to_backfill and unfinished)
            return self._reason_to_read(window.key, stored, in_perimeter=inside)

        unread = {name: StoredMember(Member(name)) for name in readable}
        planned = [
            self._plan_segment(
                window,
                unread | self._staying(by_window.pop(window.key, {})),
                partial(cut.info, index),
                partial(why, index),
            )
            for index, window in enumerate(segments)
        ]
        # What is left in `by_window` is from before `start`. It stays, and is not read.
        earlier = [
            self._plan_segment(
                next(iter(window.values())).records[0].segment, self._staying(window)
            )
            for window in by_window.values()
            if window
        ]
        gone = {
            name: stored
            for name, stored in unwindowed.items()
            if name not in readable and stored.member.rows
        }
        planned = sorted(
            [*earlier, *planned], key=lambda window: window.segment.closes_at or context.now
        )
        return [*planned, self._plan_segment(KEPT, gone, by_name=True)] if gone else planned

    def plan_full_load(self, cut: FeedCut) -> list[FeedSegment]:
        """The segments of a full load. All are read, unless the run resumes an earlier one."""
        options, state = self._options, self._state
        if state.manifest and not self._same_layout:
            self._replace_all_if(state.manifest.accumulates)
        usable = list(filter(state.holds, self._published)) if options.waiting_only else []
        resumes = options.failed or options.waiting_only
        usable += [r for r in self._staged if resumes or options.has_read(r.checked_at)]
        read_before = {
            r.segment: StoredMember(r.members[0], (r,), staged=True) for r in usable if r.members
        }
        planned = []
        for index, segment in enumerate(cut.cut.segments):
            failed = segment.key in self._journal.failures
            info = partial(cut.info, index)
            if segment in read_before and not failed:
                planned.append(FeedSegment(segment, {UNNAMED: read_before[segment]}, {}, info))
                continue
            reason = _UNPROVEN if segment.key in state.by_key else _NEW
            to_read = {UNNAMED: _FAILED if failed else reason}
            members = {UNNAMED: StoredMember(Member(UNNAMED))}
            planned.append(FeedSegment(segment, members, to_read, info))
        return planned

    def _replace_all_if(self, needed: bool) -> None:
        """Replace published rows that fit no new segment, by reading everything again."""
        manifest = self._state.manifest
        if not (needed and manifest and manifest.rows) or self._stage_only:
            return
        if not self._options.full and (
            manifest.accumulates or self._settings.segmentation.accumulates
        ):
            raise LoadError(
                "its published rows do not fit the new segments, and cannot be sorted into them. "
                "To replace them with all that the source has now: "
                f"seg-assets run {self._name} --full"
            )
        self._replaces_all = self.all_or_nothing = True

    def _staying(self, members: StoredMembers) -> StoredMembers:
        """The members that the table keeps. One that cannot be read no longer counts as failed."""
        listed, keeps_deleted = self._members.listed, self._settings.on_delete == "keep"
        staying = {}
        for name, stored in members.items():
            if name not in self._members.readable:
                stored = replace(stored, member=replace(stored.member, failed=False))
            if name in listed or (keeps_deleted and stored.member.rows):
                staying[name] = stored
        return staying

    def _was_just_read(self, member: Member) -> bool:
        return self._options.has_read(datetime.fromtimestamp(member.read_at, UTC))

    def _reason_to_read(self, key: str, stored: StoredMember, *, in_perimeter: bool) -> str | None:
        """The reason to read a member in this segment, or None if it keeps its rows."""
        options, member = self._options, stored.member
        failed = member.failed or (self._members.column is None and key in self._journal.failures)
        stamp = self._members.stamps.get(member.name)
        if not failed and self._was_just_read(member):
            return None
        if self._replaces_all and in_perimeter:
            return _FULL
        if self._picked is not None:
            in_perimeter = key in self._picked
        elif options.failed:
            return _FAILED if failed else None
        elif options.waiting_only:
            return None
        elif options.new_only:
            in_perimeter &= not member.read_at or stamp is not None
        if not in_perimeter:
            return None
        if options.full or failed:
            return _FULL if options.full else _FAILED
        if not member.read_at:
            return _NEW
        if stamp:
            return None if stamp == member.fingerprint else "the file or the function changed"
        return "its database is asked whether it changed" if member.fingerprint else _UNPROVEN

    def _plan_segment(
        self,
        segment: Segment,
        members: StoredMembers,
        info: Callable[[], SegmentInfo] | None = None,
        why: Callable[[StoredMember], str | None] = lambda _: None,
        *,
        by_name: bool = False,
    ) -> FeedSegment:
        """Plan one segment: read the members for which `why` has a reason, or whose file is lost.

        `by_name` says that a member's rows here are all the table's rows with its name.
        """
        state, readable = self._state, self._members.readable if info else {}
        to_read = {
            name: reason
            for name, stored in members.items()
            if name in readable and (reason := why(stored))
        }
        min_rows = {}
        for name, stored in members.items():
            if not stored.member.rows or all(map(state.holds, stored.records)):
                continue
            if by_name and (moved := in_compacted_files(state, stored)):
                members[name] = moved
                continue
            members[name] = StoredMember(Member(name))
            if name in readable:
                to_read[name] = "its file is missing or damaged"
            if not self._options.allow_shrink:
                min_rows[name] = stored.member.rows
                if name not in readable:
                    raise lost_rows_error(state, segment.key, name)
        if to_read:  # or else the segment would look sound, with a failure still in it
            to_read = {
                name: _FAILED
                for name, stored in members.items()
                if stored.member.failed and name in readable
            } | to_read
        if not by_name:
            members = {
                name: stored
                for name, stored in members.items()
                if stored.records or name in to_read
            }
        return FeedSegment(segment, members, to_read, info, min_rows)
