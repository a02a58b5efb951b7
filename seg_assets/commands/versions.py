"""Open the versions of a project's tables, as a user names them: by number or by time."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Self
from zoneinfo import ZoneInfo

from seg_assets.config.project import Project
from seg_assets.core.errors import ConfigError, LoadError, match_name
from seg_assets.core.values import local
from seg_assets.lake.records import Manifest
from seg_assets.lake.versions import TableVersions, Version
from seg_assets.pipeline.lake_tables import lake_table

At = int | datetime
"""A version's number, or a time with its zone."""
GivenAt = int | date | str
"""The same as a user gives it: possibly as text, as a day, or with no zone."""

_NUMBER = re.compile(r"-?[0-9]{1,30}")


def versions_of(project: Project, name: str) -> TableVersions:
    project.check_is_table(name)
    return TableVersions(lake_table(project, name), project.names[name].retention_days)


def parse_at(given: GivenAt, zone: ZoneInfo) -> At:
    """A time with no zone is in this one, and a day stands for its start."""
    if _NUMBER.fullmatch(text := str(given).strip()):
        return int(text)
    try:
        moment = datetime.fromisoformat(text)
        placed = local(moment, zone)
    except (ValueError, OverflowError):
        raise ConfigError(
            f"{text!r} is neither a version nor a time. Write a number from `seg-assets log`, or "
            "a time such as 2026-01-31T14:30."
        ) from None
    if moment.tzinfo is None and placed.utcoffset() != placed.replace(fold=1).utcoffset():
        raise ConfigError(
            f"the clocks in {zone.key} changed at {text}, so it is not one moment. Add its "
            f"offset, as in {placed.isoformat()}."
        )
    return placed


@dataclass(frozen=True)
class ChosenVersions:
    """The versions at which a query reads its tables."""

    by_table: Mapping[str, At] = field(default_factory=dict)
    others: At | None = None
    """For the tables that are not in `by_table`. None is the latest version."""

    @classmethod
    def parse(cls, project: Project, texts: Sequence[str]) -> Self:
        """Read the values of `--at`, each a version or a time, with or without `NAME=` in front."""
        chosen: dict[str, At] = {}
        for text in texts:
            name, _, value = (part.strip() for part in text.rpartition("="))
            name = name and match_name(name, list(project.names), "table")
            if name in chosen:
                raise ConfigError(
                    f"--at is given twice for {name or 'all tables'}. Give it once for each "
                    "table, as NAME=VERSION."
                )
            chosen[name] = parse_at(value, project.timezone)
        return cls({name: at for name, at in chosen.items() if name}, chosen.get(""))

    def of(self, name: str) -> At | None:
        return self.by_table.get(name, self.others)

    def check_fit(self, names: Sequence[str]) -> None:
        """Refuse a number that could be a version of more than one of these tables."""
        others = [name for name in names if name not in self.by_table]
        if isinstance(self.others, int) and len(others) > 1:
            raise ConfigError(
                f"the query reads {' and '.join(others)}, and each table numbers its own versions. "
                f"Say which is meant, as in --at {others[0]}={self.others}, or give a time, which "
                "applies to all."
            )


def own_manifest(versions: TableVersions, version: Version) -> Manifest:
    """The manifest that describes a version's rows, or else an error that says why none does."""
    name, number = versions.table.name, version.number
    to_read = f'It can still be read: seg-assets query --at {number} "from {name}"'
    if commit := versions.foreign_change(number):
        raise LoadError(
            f"version {number} of {name} has changes by another tool ({commit.operation} in "
            f"version {commit.version}), so it can be neither compared nor restored. {to_read}"
        )
    if version.manifest is None:
        raise LoadError(
            f"the manifest of version {number} of {name} is missing or damaged, so that version "
            f"can be neither compared nor restored. {to_read}"
        )
    return version.manifest
