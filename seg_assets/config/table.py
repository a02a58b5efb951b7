"""The settings of one table, of one transform, and of the history of either."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    Field,
    ValidationInfo,
    field_validator,
)

from seg_assets.config.checks import CheckSettings
from seg_assets.config.columns import ColumnSettings
from seg_assets.core.settings import Texts
from seg_assets.core.table_kinds import FEEDS, TableKind
from seg_assets.destinations.settings import Destination
from seg_assets.modes.accounts import Accounts
from seg_assets.modes.auto import Auto
from seg_assets.modes.files import Files
from seg_assets.modes.perimeter import Perimeter
from seg_assets.modes.registry import AnyMode
from seg_assets.query_analysis.settings import TransformSettings
from seg_assets.sources.files.names import names_one_file
from seg_assets.sources.files.settings import FileSource

if TYPE_CHECKING:
    from seg_assets.sources.base import Source as TableSource
else:
    from seg_assets.sources.registry import AnySource as TableSource

OnSchemaChange = Literal["accept", "fail"] | None
"""With neither, a change is accepted unless it would empty a column in a destination."""

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def _duration(value: Any) -> Any:
    if isinstance(value, timedelta):
        return value
    match = re.fullmatch(r"(\d{1,6}) *([a-z]+)", str(value).strip().lower())
    unit = _UNITS.get(match[2][0], "") if match else ""
    if not match or not unit.startswith(match[2]):
        raise ValueError("write a number and a unit, such as 30m, 6h, 1d or 2w")
    return timedelta(**{unit: int(match[1])})


def _fraction(value: Any) -> Any:
    match = re.fullmatch(r"(\d*\.?\d+(?:e-\d+)?) *(%?)", str(value).strip())
    fraction = float(match[1]) / (100 if match[2] else 1) if match else None
    if fraction is None or fraction > 1:
        raise ValueError("write a share of the table's rows, such as 10% or 0.1")
    return fraction


class Table(CheckSettings, ColumnSettings):
    """The settings of a table: its source, how it is split, and where it is delivered."""

    source: TableSource
    perimeter: Perimeter | None = None
    types: Mapping[str, str] = {}
    primary_key: Texts = ()
    segmentation: AnyMode = Field(default=Auto(), validate_default=True)
    destination: Destination | None = None
    history: bool = False
    schedule: str | None = None
    description: str | None = None
    retries: int = Field(default=3, ge=0, le=20)
    retention_days: float = Field(default=5, ge=0, le=36_500)
    on_delete: Literal["keep", "remove"] = "keep"
    max_shrink: Annotated[float, BeforeValidator(_fraction)] | None = None
    on_schema_change: OnSchemaChange = None
    expect_every: Annotated[timedelta, BeforeValidator(_duration)] | None = None

    @property
    def kind(self) -> TableKind:
        return FEEDS if isinstance(self.segmentation, Accounts) else self.source.kind

    @field_validator("segmentation")
    @classmethod
    def _choose_for_files(cls, mode: Any, info: ValidationInfo) -> Any:
        """Resolve `auto` for a `path`: one file is split by lines, and many go in buckets."""
        source = info.data.get("source")
        if not ((path := getattr(source, "path", None)) and isinstance(mode, Auto)):
            return mode
        is_split = isinstance(source, FileSource) and not info.data.get("primary_key")
        if is_split and names_one_file(path):
            return mode
        return Files(chunksize="auto", active=mode.active)


class Transform(TransformSettings, CheckSettings, ColumnSettings):
    """The settings of a transform: a table that SQL makes from other tables of the project."""

    destination: Destination | None = None
    history: bool = False
    on_schema_change: OnSchemaChange = None


@dataclass(frozen=True)
class History:
    """The settings of a table's history. They follow from the table's, and are not written."""

    table: str
    """The name of the table or transform whose versions it records."""
    retention_days: float
    retries: int = 3
    """Not the table's, since two runs at once may both try to record the same version."""
    destination: None = None
    schedule: None = None
    description: None = None
    on_schema_change: None = None
