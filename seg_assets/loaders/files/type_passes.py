"""Read buckets until their types stand.

Types are guessed from the first rows, and every value is checked as it is written. A file that
does not fit is surveyed whole, the types are widened, and what was written with narrower ones is
read again. So the result rests on all the data, and usually takes one pass.
"""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import as_completed
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pyarrow as pa

from seg_assets.core.errors import LoadError
from seg_assets.core.files import FileRecord
from seg_assets.lake.records import Columns, DataFile, SegmentRecord
from seg_assets.lake.writer import columns_of
from seg_assets.loaders.files.bucket import Bucket, BucketPlanner
from seg_assets.loaders.files.cast import Caster
from seg_assets.loaders.files.columns import (
    Verdict,
    held_columns,
    judge,
    may_hide_doubts,
    staged_columns,
)
from seg_assets.loaders.files.evidence import Evidence, joined, survey
from seg_assets.loaders.files.job import FileJob, FileResult
from seg_assets.loaders.files.memo import Memo
from seg_assets.pipeline.file_listing import Listing
from seg_assets.runtime.control import RunControl
from seg_assets.runtime.pool import Pool, allowed_workers
from seg_assets.sources.files.formats.chunk import column_key
from seg_assets.sources.files.options import BadFileError
from seg_assets.sql.types import parse_types

_SAMPLED_FILES = 3
_WORTH_A_PROCESS_BYTES = 24 * 2**20
_BYTES_A_FILE_COSTS = 150_000


@dataclass(frozen=True)
class Done:
    bucket: Bucket
    data_file: DataFile
    files: tuple[FileRecord, ...]
    fresh: bool


@dataclass
class TypePasses:
    listing: Listing
    planner: BucketPlanner
    control: RunControl[Any]
    names_files: bool
    started: float
    workers: int | None
    limit: int | None
    """Of reads at once."""
    staged: Mapping[str, SegmentRecord]
    keeps: bool = True

    def __post_init__(self) -> None:
        self.failed: dict[str, str] = {}
        """Errors by file."""
        self.blamed: dict[str, str] = {}
        """The same by segment, where one is known."""
        self.done: dict[str, Done] = {}
        self.columns: Columns = ()
        self._evidence: dict[str, tuple[Evidence, bool]] = {}
        self.memo = Memo()
        self._read_as: dict[str, object] = {}
        """By segment, the notation in which it was last read."""

    def run(
        self,
        buckets: list[Bucket],
        choose: Callable[[list[Bucket]], list[Bucket]],
        progress: Callable[[int], None],
    ) -> Generator[Done | list[Bucket], None, None]:
        """Each bucket as it is done, and all buckets whenever a failed file has changed them.

        `choose` gives those of all buckets to work on.
        """
        with Pool(self.worker_count(buckets), self.control, progress) as pool:
            while not self.failed or self.names_files:
                chosen, failures = choose(buckets), len(self.failed)
                verdict = self._verdict(buckets, chosen, pool)
                if len(self.failed) == failures:
                    yield from self._round(chosen, verdict, pool)
                    if all(bucket.key in self.done for bucket in chosen):
                        return
                yield (buckets := self.planner.buckets(self.failed))

    def worker_count(self, buckets: Sequence[Bucket]) -> int:
        sizes = {piece.file.name: piece.file.size for bucket in buckets for piece in bucket.pieces}
        work = sum(sizes.values()) + _BYTES_A_FILE_COSTS * sum(len(b.pieces) for b in buckets)
        if not self.workers and work < _WORTH_A_PROCESS_BYTES:
            return 1
        wanted = allowed_workers(self.workers, self.limit)
        return max(min(wanted, sum(bool(b.pieces) for b in buckets)), 1)

    @cached_property
    def declared(self) -> dict[str, pa.DataType]:
        return {column_key(n): kind for n, kind in parse_types(self.listing.table.types).items()}

    @cached_property
    def _published(self) -> dict[str, Any]:
        state = self.listing.state
        columns = state.manifest.columns if state.manifest else ()
        return held_columns(columns, [record.data_file for record in state.records])

    @cached_property
    def _keys(self) -> frozenset[str]:
        names = self.listing.table.primary_key if self.names_files else ()
        return frozenset(map(column_key, names)).difference(self.declared)

    def _remembered(self, *, carries: bool) -> Memo:
        """What is known of published rows counts only while some of them stay."""
        manifest = self.listing.state.manifest
        memo = Memo.from_stored(manifest.memo if manifest else {})
        styles = {key: own for key, own in memo.key_styles.items() if key in self._keys}
        return replace(memo, key_styles=styles) if carries else Memo(memo.notation)

    def _verdict(self, buckets: Sequence[Bucket], chosen: Sequence[Bucket], pool: Pool) -> Verdict:
        carries = any(carry.data_file.rows for bucket in buckets for carry in bucket.carry)
        bases = [self._published] if carries or not any(b.pieces for b in buckets) else []
        staged = [staged_columns(own.data_file) for own in map(self._staged, chosen) if own]
        memo = self._remembered(carries=bool(bases))
        pieces = {p.file.name: p for bucket in reversed(chosen) for p in reversed(bucket.pieces)}
        unseen = [piece for name, piece in reversed(pieces.items()) if name not in self._evidence]
        folder, options = self.listing.location.folder, self.listing.source.options
        for piece in unseen[:_SAMPLED_FILES]:
            if bases or any(found for name, (found, _) in self._evidence.items() if name in pieces):
                break
            with suppress(BadFileError):  # reading it will say so
                chunk = piece.first_chunk(folder, options)
                found = survey(filter(None, [chunk]), options, self._keys)
                self._evidence[piece.file.name] = found, False

        def judged() -> Verdict:
            evidence = {name: found for name, found in self._evidence.items() if name in pieces}
            return judge(evidence, [*bases, *staged], self._published, self.declared, memo)

        verdict = judged()
        several = len(self.listing.files) > 1 and len(chosen) == len(buckets)
        if verdict.provisional or (several and may_hide_doubts(staged, self._keys, memo)):
            self._survey(chosen, pool)
            verdict = judged()
        self.memo = verdict.memo
        self.failed |= verdict.errors
        for name, key in verdict.strays.items():
            caster = Caster(self._published, options)
            with replace(pieces[name], where=None).opened(folder, options) as (chunks, _):
                self.failed[name] = str(
                    caster.stray(name, chunks(), key, self._published[key].shape)
                )
        return verdict

    def _survey(self, buckets: Sequence[Bucket], pool: Pool) -> None:
        """Gather the evidence of every file of which only the first rows are known, or none."""
        jobs = []
        for bucket in buckets:
            if pieces := tuple(p for p in bucket.pieces if not self._is_surveyed(p.file.name)):
                jobs.append((bucket, replace(self._blank(Verdict()), pieces=pieces, surveys=True)))
        found: dict[str, dict[str, Evidence]] = {}
        for _ in self._results(jobs, pool, found):
            pass
        self._learn(found, buckets)

    def _is_surveyed(self, file: str) -> bool:
        return file in self._evidence and self._evidence[file][1]

    def _learn(
        self, found: Mapping[str, Mapping[str, Evidence]], buckets: Sequence[Bucket]
    ) -> None:
        """Keep the evidence of whole files, which was `found` by file and segment."""
        order = {bucket.key: at for at, bucket in enumerate(buckets)}
        for name, pieces in found.items():
            if self._is_surveyed(name):
                raise LoadError(f"{name} gave other values when it was read again. Run again.")
            in_order = (pieces[key] for key in sorted(pieces, key=order.__getitem__))
            self._evidence[name] = joined(in_order), True

    def _blank(self, verdict: Verdict) -> FileJob:
        """A job with these columns, and nothing to read yet."""
        listing, commas = self.listing, "," in verdict.memo.notation
        caster = Caster(verdict.columns, listing.source.options, self._keys, commas)
        return FileJob(
            listing.location.folder, caster, (), {}, (), self.names_files, listing.state.table.store
        )

    def _round(self, buckets: Sequence[Bucket], verdict: Verdict, pool: Pool) -> Iterator[Done]:
        """One pass over the buckets that are not done with the verdict's types."""
        blank = self._blank(verdict)
        self.columns = columns_of(blank.schema)
        jobs = {}
        for bucket in buckets:
            names = {piece.file.name for piece in bucket.pieces} & verdict.readings.keys()
            readings = {name: verdict.readings[name] for name in names}
            borrowed = {name: own.ways for name, own in readings.items() if own.borrows}
            read_as = blank.caster.commas, borrowed
            if self._is_done(bucket) and (
                not bucket.pieces or self._read_as[bucket.key] == read_as
            ):
                continue
            self._read_as[bucket.key] = read_as
            self.done.pop(bucket.key, None)
            staged, data_file = self._staged(bucket), bucket.as_it_is
            # The run that staged it may have taken for a fraction what other files show is not.
            misread = any("," in ways.values() for ways in borrowed.values())
            if staged and self._fits(staged.data_file) and not misread:
                yield self.done.setdefault(
                    bucket.key, Done(bucket, staged.data_file, staged.files, False)
                )
            elif data_file and self._fits(data_file):
                yield self.done.setdefault(bucket.key, Done(bucket, data_file, bucket.files, False))
            else:
                job = replace(blank, pieces=bucket.pieces, readings=readings, carry=bucket.carry)
                jobs[bucket.key] = bucket, replace(job, keeps=self.keeps)

        found: dict[str, dict[str, Evidence]] = {}
        for bucket, result in self._results(jobs.values(), pool, found):
            if result.data_file:
                yield self.done.setdefault(bucket.key, self._finished(bucket, result))
        # A file has one reading, which rests on all its pieces.
        rest = [
            (bucket, replace(blank, pieces=bucket.pieces, surveys=True))
            for bucket in buckets
            if bucket.pieces and bucket.pieces[0].where
            if bucket.key not in found.get(bucket.pieces[0].file.name, [bucket.key])
        ]
        for bucket, _ in self._results(() if self.failed else rest, pool, found):
            self.done.pop(bucket.key, None)
        self._learn(found, buckets)

    def _results(
        self,
        jobs: Iterable[tuple[Bucket, FileJob]],
        pool: Pool,
        found: dict[str, dict[str, Evidence]],
    ) -> Iterable[tuple[Bucket, FileResult]]:
        futures = {pool.submit(job, here=pool.size == 1): bucket for bucket, job in jobs}
        for future in as_completed(futures):
            self.control.check()
            bucket, result = futures[future], future.result()
            for name, error in result.errors.items():
                self.failed.setdefault(name, error)
                self.blamed.setdefault(bucket.key, error)
            for name, evidence in result.evidence.items():
                found.setdefault(name, {})[bucket.key] = evidence
            yield bucket, result

    def _finished(self, bucket: Bucket, result: FileResult) -> Done:
        assert result.data_file
        files = {file.name: file for file in bucket.files}
        for piece in bucket.pieces:
            file, name = piece.file, piece.file.name
            rows, content, before = result.rows[name], result.contents[name], files[name]
            if piece.where and rows != piece.rows:
                raise LoadError(f"segment {bucket.key} gave {rows:,} rows, and not {piece.rows:,}.")
            arrived = before.arrived if content and before.content == content else self.started
            stamp = self.listing.stamp(file)
            files[name] = FileRecord(name, stamp, file.size, file.modified, content, arrived, rows)
        return Done(bucket, result.data_file, tuple(files.values()), fresh=True)

    def _staged(self, bucket: Bucket) -> SegmentRecord | None:
        """An earlier run's read of just these versions."""
        record = self.staged.get(bucket.key)
        if not (record and bucket.pieces and record.segment == bucket.segment):
            return None
        wanted = {file.name: (file.stamp, file.dropped) for file in bucket.files}
        wanted |= {p.file.name: (self.listing.stamp(p.file), False) for p in bucket.pieces}
        same = wanted == {file.name: (file.stamp, file.dropped) for file in record.files}
        same = same and record.as_read == bucket.thinned
        return record if same and self.listing.state.holds(record) else None

    def _is_done(self, bucket: Bucket) -> bool:
        done = self.done.get(bucket.key)
        return done is not None and done.bucket == bucket and self._fits(done.data_file)

    def _fits(self, data_file: DataFile) -> bool:
        return not data_file.rows or set(data_file.columns) <= set(self.columns)
