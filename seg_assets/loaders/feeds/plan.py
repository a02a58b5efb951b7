"""Decide, for each segment of a feed, which members are read and which keep their rows.

Rows leave the table only once what replaces them has been read.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial

from seg_assets.config.table import Table
from seg_assets.core.errors import LoadError
from seg_assets.core.plan import Segment
from seg_assets.core.segment_info import SegmentInfo
from seg_assets.core.slices import Whole
from seg_assets.lake.records import KEPT, Member
from seg_assets.lake.state import State
from seg_assets.loaders.feeds.cut import FeedCut
from seg_assets.loaders.feeds.member_index import Held, Holding, by_member, by_segment, compacted
from seg_assets.loaders.feeds.members import NOBODY, Members
from seg_assets.modes.accounts import Accounts
from seg_assets.modes.files import Files
from seg_assets.pipeline.options import RunOptions
from seg_assets.pipeline.windows import fills_holes, windows_asked

NEW = "not loaded yet"
_FAILED = "it failed last time"
_UNPROVEN = "nothing proves that it is unchanged"
_FULL = "a full read was asked for"


@dataclass(frozen=True)
class FeedSegment:
    segment: Segment
    held: Mapping[str, Holding]
    """Each member that it is to have."""
    reads: Mapping[str, str] = field(default_factory=dict)
    """The members to read, and why."""
    info: Callable[[], SegmentInfo] | None = None
    floors: Mapping[str, int] = field(default_factory=dict)
    """The rows that members had in a file that is lost. Fewer would be a loss."""

    @property
    def key(self) -> str:
        return self.segment.key


class FeedPlanner:
    def __init__(
        self,
        name: str,
        table: Table,
        state: State,
        layout: str,
        members: Members,
        options: RunOptions,
    ) -> None:
        self._name, self._table, self._state = name, table, state
        self._members, self._options = members, options
        self._waiting = state.staged(layout)
        self._staged = [r for r in self._waiting.records.values() if state.holds(r)]
        self._picked = options.picked.get(name)
        manifest = state.manifest
        columns = dict(manifest.columns) if manifest else {}
        ours = all(r.members or not r.data_file.rows for r in state.records)
        named = any(member.name != NOBODY for r in state.records for member in r.members)
        self.continues = ours and (members.column in columns if members.column else not named)
        """The published rows are known to be those of such members."""
        self._published = state.records if self.continues else ()
        self._same_layout = bool(manifest and manifest.layout == layout)
        self.all_or_nothing = members.column is None
        """One failure blocks the merge."""
        self._is_afresh = False

    def of_buckets(self, mode: Accounts | Files, base: SegmentInfo) -> list[FeedSegment]:
        in_windows = any(record.segment.closes_at for record in self._published)
        self._start_afresh(in_windows or not self.continues)
        held = self._staying(by_member(self._published, self._staged))
        return [
            self._task(
                Segment(key, Whole()),
                {name: held.get(name) or Holding(Member(name)) for name in names},
                partial(replace, base, key=key),
                partial(self._why, key, in_perimeter=True),
                by_name=True,
            )
            for key, names in self._buckets(mode, held).items()
            if names
        ]

    def _buckets(self, mode: Accounts | Files, held: Held) -> dict[str, list[str]]:
        """Members stay in the bucket that they have, and the mode places the others."""
        buckets: dict[str, list[str]] = {}
        placed: set[str] = set()
        for record in (*(self._published if self._same_layout else ()), *self._staged):
            names = [m.name for m in record.members if m.name in held and m.name not in placed]
            placed.update(names)
            if names:
                buckets.setdefault(record.key, []).extend(names)
        new = [name for name in {**held, **self._members.subjects} if name not in placed]
        if isinstance(mode, Files):
            mode.place(buckets, dict.fromkeys((*placed, *new), 0), new)
        else:
            mode.place(buckets, new)
        return buckets

    def of_windows(self, cut: FeedCut) -> list[FeedSegment]:
        segments, context, subjects = cut.cut.segments, cut.context, self._members.subjects
        windows = [r for r in self._published if self._same_layout and r.key != KEPT.key]
        keys = {record.key for record in windows}
        # Rows in no window of this cut: those of an earlier cut, and those of `(kept)`.
        loose = self._staying(by_member((r for r in self._published if r.key not in keys), ()))
        # Those that can still be read have to be, since nothing tells their rows' days.
        again = {name for name, holding in loose.items() if holding.member.rows} & subjects.keys()
        self._start_afresh(bool(again) or not self.continues)
        held = by_segment(windows, self._staged)
        members = (holding.member for own in held.values() for holding in own.values())
        known = {m.name for m in members if m.read_at and not self._was_just_read(m)}
        so_far, asked = windows_asked(segments, context, self._options)
        holes = {s.key for s in so_far} if fills_holes(self._table, self._options) else set()
        ahead = (context.last_day or context.today) > context.today

        def why(at: int, holding: Holding) -> str | None:
            window, member = segments[at], holding.member
            opens = segments[at - 1].closes_at if at else None
            if opens and opens > context.now and not ahead and self._picked is None:
                return None
            if (member.name in again or not self.continues) and self._is_afresh:
                return _FULL
            if self._options.new_only and member.name in known:
                return None
            assert window.closes_at
            unfinished = member.failed or member.read_at < window.closes_at.timestamp()
            inside = window.key in asked or (window.key in holes and unfinished)
            return self._why(window.key, holding, in_perimeter=inside)

        blank = {name: Holding(Member(name)) for name in subjects}
        tasks = [
            self._task(
                window,
                blank | self._staying(held.pop(window.key, {})),
                partial(cut.info, at),
                partial(why, at),
            )
            for at, window in enumerate(segments)
        ]
        # What is left in `held` are windows from before `start`. They stay, and are not read.
        earlier = [
            self._task(next(iter(own.values())).homes[0].segment, self._staying(own))
            for own in held.values()
            if own
        ]
        gone = {name: h for name, h in loose.items() if name not in subjects and h.member.rows}
        tasks = sorted([*earlier, *tasks], key=lambda task: task.segment.closes_at or context.now)
        return [*tasks, self._task(KEPT, gone, by_name=True)] if gone else tasks

    def of_full_load(self, cut: FeedCut) -> list[FeedSegment]:
        options, state = self._options, self._state
        if state.manifest and not self._same_layout:
            self._start_afresh(state.manifest.accumulates)
        usable = list(filter(state.holds, self._published)) if options.waiting_only else []
        resumes = options.failed or options.waiting_only
        usable += [r for r in self._staged if resumes or options.has_read(r.checked_at)]
        known = {r.segment: Holding(r.members[0], (r,), staged=True) for r in usable if r.members}
        tasks = []
        for at, segment in enumerate(cut.cut.segments):
            failed = segment.key in self._waiting.failures
            if segment in known and not failed:
                tasks.append(
                    FeedSegment(segment, {NOBODY: known[segment]}, {}, partial(cut.info, at))
                )
                continue
            reason = _FAILED if failed else _UNPROVEN if segment.key in state.by_key else NEW
            held = {NOBODY: Holding(Member(NOBODY))}
            tasks.append(FeedSegment(segment, held, {NOBODY: reason}, partial(cut.info, at)))
        return tasks

    def _start_afresh(self, needed: bool) -> None:
        """Published rows that fit no new segment are replaced, by a run that reads everything."""
        manifest = self._state.manifest
        if not (needed and manifest and manifest.rows) or self._name in self._options.stage_only:
            return
        if not self._options.full and (
            manifest.accumulates or self._table.segmentation.accumulates
        ):
            raise LoadError(
                "its rows were cut in another way, and cannot be cut anew without the source. To "
                f"replace them with all that the source has now: seg-assets run {self._name} --full"
            )
        self._is_afresh = self.all_or_nothing = True

    def _staying(self, held: Held) -> Held:
        """Those that the table keeps. One that cannot be read no longer counts as failed."""
        present, keeps = self._members.present, self._table.on_delete == "keep"
        return {
            name: h
            if name in self._members.subjects
            else replace(h, member=replace(h.member, failed=False))
            for name, h in held.items()
            if name in present or (keeps and h.member.rows)
        }

    def _was_just_read(self, member: Member) -> bool:
        return self._options.has_read(datetime.fromtimestamp(member.read_at, UTC))

    def _why(self, key: str, holding: Holding, *, in_perimeter: bool) -> str | None:
        """The reason to read a member in this segment, or None if it keeps its rows."""
        options, member = self._options, holding.member
        failed = member.failed or (self._members.column is None and key in self._waiting.failures)
        stamp = self._members.stamps.get(member.name)
        if not failed and self._was_just_read(member):
            return None
        if self._is_afresh and in_perimeter:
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
            return NEW
        if stamp:
            return None if stamp == member.fingerprint else "the file or the function changed"
        return "its database is asked whether it changed" if member.fingerprint else _UNPROVEN

    def _task(
        self,
        segment: Segment,
        held: Held,
        info: Callable[[], SegmentInfo] | None = None,
        why: Callable[[Holding], str | None] = lambda _: None,
        *,
        by_name: bool = False,
    ) -> FeedSegment:
        """`by_name` if a member's rows are all the table's rows with its name."""
        state, readable = self._state, self._members.subjects if info else {}
        reads = {n: reason for n, h in held.items() if n in readable and (reason := why(h))}
        floors = {}
        for name, holding in held.items():
            if not holding.member.rows or all(map(state.holds, holding.homes)):
                continue
            if by_name and (moved := compacted(state, holding)):
                held[name] = moved
                continue
            held[name] = Holding(Member(name))
            if name in readable:
                reads[name] = "its file is missing or damaged"
            if not self._options.allow_shrink:
                floors[name] = holding.member.rows
                if name not in readable:
                    raise lost(state, segment.key, name)
        if reads:  # or else the segment would look sound, with a failure still in it
            reads = {
                n: _FAILED for n, h in held.items() if h.member.failed and n in readable
            } | reads
        if not by_name:
            held = {name: h for name, h in held.items() if h.homes or name in reads}
        return FeedSegment(segment, held, reads, info, floors)


def lost(state: State, key: str, member: str) -> LoadError:
    return LoadError(
        f"the file of segment {key} in {state.table.uri} is missing or damaged, and the source no "
        f"longer gives all its rows{f' of {member}' if member else ''}. Restore the file, or go on "
        "without them with --allow-shrink."
    )
