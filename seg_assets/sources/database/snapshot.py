"""The protocol of a snapshot: a connection for the length of a run, with or without SQL."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, Self
from zoneinfo import ZoneInfo

import pyarrow as pa

from seg_assets.core.errors import ConfigError, blaming, match_name
from seg_assets.core.protocols import View
from seg_assets.net.waits import Waits
from seg_assets.schema.column_rules import ColumnRules
from seg_assets.sources.database.settings import DatabaseSource

if TYPE_CHECKING:
    from sqlalchemy import URL


@dataclass(frozen=True)
class ConnectionSpec:
    """All that an engine needs to open a snapshot, with the URL expanded and parsed."""

    name: str
    url: "URL" = field(repr=False)
    max_parallel: int | None
    folder: Path
    zone: ZoneInfo
    now: datetime
    waits: Waits = field(default_factory=Waits)


@dataclass(frozen=True)
class TypeHints:
    """What is known of the columns before any value is seen."""

    declared: Mapping[str, pa.DataType] = field(default_factory=dict)
    """The types that the user set in `types`."""
    published: Mapping[str, pa.DataType] = field(default_factory=dict)
    thorough: bool = False
    """Whether to look at the values, even where the declared or published type is likely to do."""
    rows_stay: bool = False
    """Whether published rows outlast the run. They may need a wider type than the source does."""
    rules: ColumnRules = field(default_factory=ColumnRules)
    """An engine asks for no column that they do not read, and cuts on none that they hide."""
    as_json: tuple[str, ...] = ()
    """The columns that `types` makes `json`. Only PostgreSQL is given any."""

    def asked_of(self, source_columns: Sequence[str]) -> list[str]:
        """The columns to ask the source for. Refuses rules that do not fit these."""
        if not self.rules:
            return list(source_columns)
        self.rules.fitted_to(source_columns).check_all_match(source_columns)
        if not (asked := list(filter(self.rules.reads, source_columns))):
            raise ConfigError("every column is blanked or left out. Keep one.", "mask")
        return asked

    def by_source_name(self, source_columns: Sequence[str]) -> Self:
        """These hints with the source's spelling. A masked column's text says nothing of it."""
        with blaming("types"):
            declared = {
                match_name(name, source_columns, "column"): kind
                for name, kind in self.declared.items()
            }
            as_json = tuple(match_name(name, source_columns, "column") for name in self.as_json)
        published = self.published
        if self.rules:
            names = self.rules.names_of(filter(self.rules.shows, source_columns))
            published = {old: published[new] for old, new in names.items() if new in published}
        return replace(self, declared=declared, published=published, as_json=as_json)


class Snapshot(Protocol):
    """A database as it was at one instant, as far as its engine offers that."""

    opened_at: datetime
    pause: Callable[[float], None]
    """Sleeps while the snapshot waits for a slot. It may raise, to give up."""

    def view(self, source: DatabaseSource, typing: TypeHints) -> View: ...

    def interrupt(self) -> None:
        """End, from another thread, whatever the snapshot is waiting for."""

    def close(self) -> None: ...
