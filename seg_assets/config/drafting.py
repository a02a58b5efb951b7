"""Draft an entry of `databases`, for a new project or one that exists. No password goes into it."""

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import chain, count
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import yaml

from seg_assets.config.database import spelled
from seg_assets.config.expansion import expanded
from seg_assets.config.loader import project_in
from seg_assets.config.project import Project
from seg_assets.config.yaml_editing import Entry, block, scalar, with_entry
from seg_assets.config.yaml_reader import read_document
from seg_assets.core.catalogue import ListedTable, SourceTable
from seg_assets.core.errors import ConfigError, SegAssetsError
from seg_assets.core.secrets import redact
from seg_assets.core.settings import expand
from seg_assets.sources.database.connect import open_session
from seg_assets.sources.database.snapshot import ConnectionSpec
from seg_assets.sql.urls import sqlite_path, url_of

_CONNECTION = "source"
_LONGEST_NAME = 40
_SQLITE_HEADER = b"SQLite format 3\0"
NEW_PROJECT = """\
# A seg-assets project. Relative paths start at this file's folder.

lake: lake        # each table becomes a Delta table at lake/<name>
timezone: UTC     # for date windows and schedules, such as Europe/Paris

connections:

# Each run lists the database, so a new table is loaded with no edit.
databases:
    # defaults:           # any keys of a table, for all of them
    #   schedule: "0 2 * * *"
    # tables:             # the same for one
    #   orders: {segmentation: {type: range, column: created_at}}

# transforms:
#   totals:
#     sql: select count(*) as n from orders
"""

_Additions = dict[str, tuple[str, Entry]]
"""By top-level key, the name and the settings of a new entry."""


@dataclass(frozen=True)
class ProjectDraft:
    """A project's text with one more database, and what that database would load."""

    text: str
    database: str
    tables: int
    views: int
    excluded: list[str]
    """The tables that could get no name of their own."""
    variable: str | None
    """The environment variable that has to hold the URL, if that has a secret."""


def draft(given: str, file: Path, text: str) -> ProjectDraft:
    """The project in `text`, to be saved as `file`, with the database at this URL or path."""
    project = _parsed(file, text)
    given = _as_url(given).strip()
    with _blaming_the_argument():
        url = url_of(_CONNECTION, given)
        now = datetime.now(UTC)
        session = open_session(
            ConnectionSpec(_CONNECTION, url, None, Path.cwd(), ZoneInfo("UTC"), now)
        )
    with closing(session):
        # Where the URL names a database among many, as in MySQL, the others are not meant.
        has_schemas = session.dialect.name == "postgres"
        catalogue = [
            s for s in session.catalogue(lambda _: has_schemas) if has_schemas or s.is_visible
        ]
    if not (sources := [source for source in catalogue if source.kind == "table"]):
        raise ConfigError("the database has no table that can be read. Check its name and rights.")
    stem, variable = url.database or "", None
    if url.get_backend_name() == "sqlite":
        stem = Path(stem).stem
        if file.parent.resolve() != Path.cwd():
            given = f"sqlite:///{sqlite_path(url, Path.cwd())}"
    stem = spelled(stem)[:_LONGEST_NAME] or _CONNECTION
    additions: _Additions = {}
    if (connection := _connection_to(project, given)) is None:
        if redact(given) != given:
            in_use = [name for name, value in project.environment.items() if value != given]
            variable = _unused(f"{stem.upper()}_URL", in_use)
        connection = _unused(stem if project.connections else _CONNECTION, project.connections)
        additions["connections"] = connection, {"url": f"${{{variable}}}" if variable else given}
    taken = [*project.names, *project.databases, *(spelled(source.table) for source in sources)]
    database = _unused(stem, taken)
    listing = tuple(ListedTable(source, now) for source in sources)

    def drafted(entry: Entry) -> tuple[str, Project]:
        new = _with(file, text, additions | {"databases": (database, entry)})
        parsed = _parsed(file, new)
        return new, expanded(parsed, {**parsed.found.listings, database: listing})

    def unnamed(entry: Entry) -> list[str]:
        return [problem.name for problem in drafted(entry)[1].problems([database])]

    entry, excluded = _with_fewest(unnamed, _entries(connection, database, sources))
    if excluded:
        entry = {**entry, "exclude": [name.replace("$", "?") for name in excluded]}
    new_text, found = drafted(entry)
    views = sum(source.kind == "view" for source in catalogue)
    return ProjectDraft(
        new_text, database, len(found.tables_of(database)), views, excluded, variable
    )


def _entries(connection: str, database: str, sources: list[SourceTable]) -> Iterator[Entry]:
    """Entries that take all these tables, from the one with the shortest names."""
    entry: Entry = {"connection": connection}
    names = [f"{database}_{{table}}"]
    if not all(source.is_visible for source in sources):
        entry = {**entry, "include": ["*.*"]}
        names = ["{schema}_{table}", *names, f"{database}_{{schema}}_{{table}}"]
    yield entry
    yield from ({**entry, "name": name} for name in names)


def _with_fewest(
    unnamed: Callable[[Entry], list[str]], entries: Iterator[Entry]
) -> tuple[Entry, list[str]]:
    tried = []
    for entry in entries:
        tried.append((entry, left_out := unnamed(entry)))
        if not left_out:
            break
    return min(tried, key=lambda each: len(each[1]))


def _connection_to(project: Project, url: str) -> str | None:
    """The project's connection with this URL, if it has one."""
    for name, connection in project.connections.items():
        written = None
        with suppress(ConfigError):
            written = expand(connection.url, project.environment)
        if written == url and not connection.accounts:
            for database, entry in project.databases.items():
                if entry.connection == name:
                    raise ConfigError(f"{project.place(database)} is that database. Edit it there.")
            return name
    return None


def _with(file: Path, text: str, additions: _Additions) -> str:
    """The text with these entries, if that changes nothing else of what it means."""
    expected, new = _data(file, text), text
    with suppress(ConfigError, yaml.YAMLError):
        for section, (name, entry) in additions.items():
            expected[section] = {**(expected.get(section) or {}), name: entry}
            new = with_entry(new, section, name, entry)
        if _data(file, new) == expected:
            return new
    lines = "".join(
        "\n  ".join([f"\n{section}:", *block(*addition)]) for section, addition in additions.items()
    )
    raise ConfigError(f"{file} is written in a way that cannot be added to. Add this to it:{lines}")


def _data(file: Path, text: str) -> Any:
    return read_document(file, lambda _: text.encode())[0]


def _parsed(file: Path, text: str) -> Project:
    return project_in(file, *read_document(file, lambda _: text.encode()))


def _unused(name: str, taken: Collection[str]) -> str:
    used = {each.lower() for each in taken}
    names = chain([name], (f"{name}_{number}" for number in count(2)))
    return next(each for each in names if each.lower() not in used)


def _as_url(given: str) -> str:
    """The argument as a URL, since a SQLite file may be named by its path."""
    if not os.path.exists(given):
        return given
    if os.path.isfile(given):
        with open(given, "rb") as file:
            if file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER:
                return f"sqlite:///{given}"
    raise ConfigError(
        f"{given} is not a database. To load files, run `seg-assets init` alone, and give a table "
        f"`source: {{path: {scalar(given)}}}`."
    )


@contextmanager
def _blaming_the_argument() -> Iterator[None]:
    """Have errors name the command's argument, since there is no file yet to correct."""
    try:
        yield
    except SegAssetsError as error:
        text = str(error).replace(f"`connections.{_CONNECTION}.url`", "the argument")
        error.args = (f"{text} In a shell, put a URL in single quotes.",)
        raise
