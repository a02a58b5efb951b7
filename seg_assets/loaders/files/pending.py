"""Tell a sensor which files have settled and are not loaded yet, from a listing alone."""

from seg_assets.loaders.files.by_files import FilesPlanner
from seg_assets.loaders.files.by_lines import is_loaded
from seg_assets.modes.files import Files
from seg_assets.pipeline.contracts import PendingChanges
from seg_assets.pipeline.file_listing import Listing
from seg_assets.pipeline.options import RunOptions


def pending_changes(listing: Listing, options: RunOptions) -> PendingChanges:
    """A label for each file that a run would load or remove."""
    # A file on a server, or dated in the future, settles only when the run lists it again.
    settle = listing.source.settle_seconds
    unsettled = {file for file, wait in listing.seconds_to_settle().items() if wait < settle}
    if isinstance(mode := listing.table.segmentation, Files):
        return _in_files_mode(listing, mode, unsettled, options)
    labels = () if unsettled else _labels_in_lines_mode(listing)
    return PendingChanges(tuple(listing.state.by_key), labels)


def _labels_in_lines_mode(listing: Listing) -> tuple[str, ...]:
    files = listing.files.values()
    # A file with nothing in it is in no segment.
    changed = [
        f for f in files if not is_loaded(listing, f) and (f.size or f.name in listing.recorded)
    ]
    gone = sorted(listing.recorded.keys() - listing.files.keys()) if files else []
    labels = (*(f"{file.name} {listing.stamp(file)}" for file in changed), *gone)
    # Only a run clears the failure of a bad file that was removed.
    return labels or (("a failed load",) if files and "load" in listing.state.failures else ())


def _in_files_mode(
    listing: Listing, mode: Files, unsettled: set[str], options: RunOptions
) -> PendingChanges:
    recorded = listing.recorded
    listing.files = {n: f for n, f in listing.files.items() if n not in unsettled or n in recorded}
    listing.unsettled = unsettled & listing.files.keys()
    failed = {
        name: ""
        for name, file in listing.files.items()
        if name in recorded and recorded[name].failed == listing.stamp(file)
    }
    buckets = FilesPlanner(listing, mode, options).buckets(failed)
    labels = [f"{p.file.name} {listing.stamp(p.file)}" for b in buckets for p in b.pieces]
    staying = {file.name for bucket in buckets for file in bucket.files}
    labels += [name for name, file in recorded.items() if file.rows and name not in staying]
    # Only a run clears the failure of a bad file that was removed.
    labels += [name for name, file in recorded.items() if file.failed and name not in listing.files]
    return PendingChanges(tuple(bucket.key for bucket in buckets), tuple(labels))
