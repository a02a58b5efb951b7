"""Tell a sensor which files have settled and are not loaded yet, from a listing alone."""

from seg_assets.loaders.files.by_files import ByFiles
from seg_assets.loaders.files.by_lines import is_loaded
from seg_assets.modes.files import Files
from seg_assets.pipeline.contracts import PendingChanges
from seg_assets.pipeline.file_listing import Listing
from seg_assets.pipeline.options import RunOptions


def pending_changes(listing: Listing, options: RunOptions) -> PendingChanges:
    # A file on a server, or from the future, settles by a second look, which the run takes.
    settle = listing.source.settle_seconds
    young = {file for file, wait in listing.young().items() if wait < settle}
    if isinstance(mode := listing.table.segmentation, Files):
        return _of_buckets(listing, mode, young, options)
    return PendingChanges(tuple(listing.state.by_key), () if young else _of_full_load(listing))


def _of_full_load(listing: Listing) -> tuple[str, ...]:
    files = listing.files.values()
    # A file with nothing in it is in no segment.
    changed = [f for f in files if not is_loaded(listing, f) and (f.size or f.name in listing.held)]
    gone = sorted(listing.held.keys() - listing.files.keys()) if files else []
    return (*(f"{file.name} {listing.stamp(file)}" for file in changed), *gone)


def _of_buckets(
    listing: Listing, mode: Files, young: set[str], options: RunOptions
) -> PendingChanges:
    held = listing.held
    listing.files = {n: f for n, f in listing.files.items() if n not in young or n in held}
    listing.unsettled = young & listing.files.keys()
    failed = {
        name: ""
        for name, file in listing.files.items()
        if name in held and held[name].failed == listing.stamp(file)
    }
    buckets = ByFiles(listing, mode, options).buckets(failed)
    labels = [f"{p.file.name} {listing.stamp(p.file)}" for b in buckets for p in b.pieces]
    staying = {file.name for bucket in buckets for file in bucket.files}
    labels += [name for name, file in held.items() if file.rows and name not in staying]
    # Only a run clears the failure of a bad file that was removed.
    labels += [name for name, file in held.items() if file.failed and name not in listing.files]
    return PendingChanges(tuple(bucket.key for bucket in buckets), tuple(labels))
