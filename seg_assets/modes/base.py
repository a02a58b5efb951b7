"""The base class of every mode, and the context in which a mode cuts a table."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Annotated, Any, ClassVar, Literal
from zoneinfo import ZoneInfo

from pydantic import Field, model_validator

from seg_assets.core.partitions import DynamicKeys, Partitions, StaticKeys
from seg_assets.core.plan import Cut, Key, Segment
from seg_assets.core.protocols import Keyed
from seg_assets.core.settings import Settings
from seg_assets.core.slices import Rest, Value, Whole
from seg_assets.core.values import REST_SEGMENT

WHOLE = Cut((Segment("all", Whole()),))
VENDOR_SPELLINGS = {"var_name": "column", "chuncksize": "chunksize"}

ChunkSize = Annotated[int, Field(ge=1, le=2**62)]
RestPolicy = Literal["load", "skip", "fail"]


@dataclass(frozen=True)
class Context:
    """What a mode may use besides the source: the run's time and perimeter, and the last cut."""

    now: datetime
    zone: ZoneInfo
    parameters: Mapping[str, Value] = field(default_factory=dict)
    first_day: date | None = None
    last_day: date | None = None
    """The dates of the run's perimeter."""
    previous: Sequence[tuple[Segment, int]] = ()
    """The mode's last cut, with each segment's rows, so that this one can stay like it."""
    previous_key: str = ""
    keep_gone: bool = True
    project_values: Callable[[str, str], list[Value | None] | None] = lambda table, column: None
    """A column's distinct values, if the table is a file or another one of the project."""

    @property
    def today(self) -> date:
        return self.now.astimezone(self.zone).date()


class Mode(Settings):
    """A table's `segmentation` block: a way to cut the table into segments."""

    type: str
    active: bool = True
    attribute_type: str | None = Field(default=None, exclude=True)
    """Accepted so that OVHcloud's blocks paste in. It has no effect."""

    cuts_by_key: ClassVar[bool] = True
    """Whether it implements `_cut`. The other modes put accounts or files in buckets."""
    _accumulates: ClassVar[bool] = False

    @property
    def accumulates(self) -> bool:
        """Whether segments outside a run's perimeter stay in the table as they are."""
        return self.active and self._accumulates

    @property
    def date_column(self) -> str | None:
        """The column that `--from` and `--to` apply to, if the table has no date perimeter."""
        return None

    def cut(self, source: Keyed, context: Context) -> Cut:
        return self._cut(source, context) if self.active else WHOLE

    def keys(self, context: Context) -> Partitions:
        return self._keys(context) if self.active else StaticKeys(("all",))

    def layout(self) -> str:
        """What the segment keys mean. An earlier run's segments are of use only while it stays."""
        return f"{self.type} {getattr(self, 'column', '')}".strip() if self.active else "whole"

    @abstractmethod
    def in_words(self) -> str:
        """How it cuts, as a phrase that follows the source in a description: "by file"."""

    def _cut(self, source: Keyed, context: Context) -> Cut:
        raise NotImplementedError

    def _keys(self, context: Context) -> Partitions:
        return DynamicKeys()

    @model_validator(mode="before")
    @classmethod
    def _resolve_aliases(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        for alias, key in VENDOR_SPELLINGS.items():
            if alias in given and key in given:
                raise ValueError(f"`{alias}` and `{key}` mean the same. Keep one")
        return {VENDOR_SPELLINGS.get(name, name): value for name, value in given.items()}


def with_rest(segments: Sequence[Segment], key: Key | None, rest: RestPolicy) -> Cut:
    """A cut of these segments that loads, skips or refuses the rows that match none."""
    if rest == "load":
        return Cut((*segments, Segment(REST_SEGMENT, Rest())), key)
    return Cut(tuple(segments), key, leftover=Rest(), leftover_fails=rest == "fail")


def in_buckets(what: str, chunksize: int | str) -> str:
    return f"by {what}" + ("" if chunksize in (1, "auto") else f", {chunksize:,} to a segment")


def static_keys(keys: Sequence[str], rest: RestPolicy) -> StaticKeys:
    return StaticKeys((*keys, REST_SEGMENT) if rest == "load" else tuple(keys))
