"""The plan for one segment of a feed, which the planner makes and the reader carries out."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from seg_assets.core.errors import LoadError
from seg_assets.core.plan import Segment
from seg_assets.core.segment_info import SegmentInfo
from seg_assets.lake.state import State
from seg_assets.loaders.feeds.member_index import StoredMember


@dataclass(frozen=True)
class FeedSegment:
    """A segment of a feed with its members, of which some are read and the rest keep their rows."""

    segment: Segment
    members: Mapping[str, StoredMember]
    """All the members that the segment is to have, by name."""
    to_read: Mapping[str, str] = field(default_factory=dict)
    """The names of the members to read, each with the reason."""
    info: Callable[[], SegmentInfo] | None = None
    """Describes the segment to the feed. None if it is only kept, and cannot be read."""
    min_rows: Mapping[str, int] = field(default_factory=dict)
    """The rows that members had in a file that is lost. Fewer would be a loss."""

    @property
    def key(self) -> str:
        return self.segment.key


def lost_rows_error(state: State, key: str, member: str) -> LoadError:
    of_member = f" of {member}" if member else ""
    return LoadError(
        f"the file of segment {key} in {state.table.uri} is missing or damaged, and the source no "
        f"longer gives all its rows{of_member}. Restore the file, or go on without them with "
        "--allow-shrink."
    )
