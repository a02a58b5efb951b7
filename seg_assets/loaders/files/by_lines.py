"""Cut each file into runs of records. It is a full load, so a file that changes is read again."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from seg_assets.core.errors import LoadError
from seg_assets.core.files import FileRecord, Listed
from seg_assets.core.plan import MAX_SEGMENTS, Segment, check_count
from seg_assets.core.slices import RowRange
from seg_assets.core.values import spell
from seg_assets.lake.records import SegmentRecord
from seg_assets.loaders.files.bucket import Bucket, Carry
from seg_assets.modes.lines import Lines
from seg_assets.pipeline.file_listing import Listing
from seg_assets.runtime.control import RunControl
from seg_assets.sources.files.pieces import split

_AIM = 16
_FEWEST_BYTES, _MOST_BYTES = 8 * 2**20, 512 * 2**20


def is_loaded(listing: Listing, file: Listed) -> bool:
    held = listing.held.get(file.name)
    return held is not None and held.stamp == listing.stamp(file)


class ByLines:
    def __init__(
        self, listing: Listing, layout: str, scratch: Path, control: RunControl[Any], *, full: bool
    ) -> None:
        self._listing, self._scratch, self._control = listing, scratch, control
        state, files = listing.state, listing.files
        if listing.unsettled:
            raise LoadError(f"{min(listing.unsettled)} is still being written. Run again later.")
        same = state.manifest is not None and state.manifest.layout == layout
        same = same and (len(files) == 1) == (len(listing.held) == 1)
        records: dict[str, list[SegmentRecord]] = {}
        for record in state.records if same else ():
            records.setdefault(record.files[0].name, []).append(record)
        self._buckets: list[Bucket] = []
        for name, file in files.items():
            held = records.get(name, [])
            if held and not full and is_loaded(listing, file) and all(map(state.holds, held)):
                self._buckets += [
                    Bucket(r.segment, r.files, carry=(Carry(r.data_file),)) for r in held
                ]
            else:
                reason = "the file or the settings changed" if held else "not loaded yet"
                self._buckets += self._cut(file, "a full read was asked for" if full else reason)

    def buckets(self, failed: Mapping[str, str]) -> list[Bucket]:
        return self._buckets

    def _cut(self, file: Listed, reason: str) -> list[Bucket]:
        listing = self._listing
        mode, alone = listing.table.segmentation, len(listing.files) == 1
        chunksize = mode.chunksize if isinstance(mode, Lines) else None

        def size(rows: int, length: int) -> int:
            if not mode.active:
                return 2**62
            # A power of two, so that the cuts stay where they are as the file grows.
            aim = 1 << min(max(file.size // _AIM, _FEWEST_BYTES), _MOST_BYTES).bit_length() - 1
            return chunksize or max(rows * aim // length, 1)

        folder, options = listing.location.folder, listing.source.options
        pieces = split(file, folder, options, self._scratch, size, partial(self._check, chunksize))
        buckets, start = [], 0
        for number, piece in enumerate(pieces):
            key = f"{start + 1}-{start + chunksize}" if chunksize else f"part-{number:03}"
            segment = Segment(
                key if alone else f"{spell(file.name)} {key}",
                RowRange(start, start := start + piece.rows),
            )
            buckets.append(Bucket(segment, (FileRecord(file.name),), (piece,), reason=reason))
        return buckets

    def _check(self, chunksize: int | None, pieces: int, share: float) -> None:
        """`share` is how much of the file those pieces cover."""
        self._control.check()
        if len(self._buckets) + pieces > MAX_SEGMENTS:
            expected = len(self._buckets) + int(pieces / share)
            enough = (chunksize or 1) * (expected * 11 // 10 // MAX_SEGMENTS + 1)
            check_count(expected, f"Set `chunksize` to {enough} or more.", "chunksize")
