"""Draft a `segments.yaml` for the tables that a database has. No password goes into it."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from seg_assets.core.errors import ConfigError, SegAssetsError
from seg_assets.core.secrets import redact
from seg_assets.sources.database.connect import open_session
from seg_assets.sources.database.proposals import Proposal, propose
from seg_assets.sources.database.snapshot import ConnectionSpec
from seg_assets.sql.urls import sqlite_path, url_of

_CONNECTION = "source"
_LONGEST_NAME = 90
_SQLITE_HEADER = b"SQLite format 3\0"
_HEAD = """\
# A seg-assets project. Relative paths start at this file's folder.

lake: lake        # each table becomes a Delta table at lake/<name>
timezone: UTC     # for date windows and schedules, such as Europe/Paris

connections:
  {connection}:
    url: {url}

# A table may also have a `schedule`, such as "0 2 * * *", and a `destination`.
tables:
"""
_TAIL = """
# transforms:
#   totals:
#     sql: select count(*) as n from {name}
"""


@dataclass(frozen=True)
class ProjectDraft:
    """A drafted project's text, and how many tables it lists and how many are commented out."""

    text: str
    tables: int
    left_out: int
    variable: str | None
    """The environment variable that has to hold the URL, if that has a secret."""


def draft(given: str, folder: Path) -> ProjectDraft:
    """A project, to be saved in `folder`, for the database at this URL or SQLite path."""
    given = _as_url(given)
    with _blaming_the_argument():
        url = url_of(_CONNECTION, given)
        spec = ConnectionSpec(
            _CONNECTION, url, None, Path.cwd(), ZoneInfo("UTC"), datetime.now(UTC)
        )
        session = open_session(spec)
    with closing(session):
        proposals = propose(session)
    if not (usable := [proposal for proposal in proposals if proposal.usable]):
        raise ConfigError("the database has no table that can be read. Check its name and rights.")
    written_url, variable = given.strip(), None
    if url.get_backend_name() == "sqlite":
        if folder.resolve() != Path.cwd():
            written_url = f"sqlite:///{sqlite_path(url, Path.cwd())}"
    elif redact(written_url) != written_url:
        variable = f"{_identifier(url.database or _CONNECTION).upper()}_URL"
        written_url = f"${{{variable}}}"
    names = dict(_names([*usable, *(proposal for proposal in proposals if not proposal.usable)]))
    tables = "\n".join(_entry(name, proposal) for name, proposal in names.items())
    head = _HEAD.format(connection=_CONNECTION, url=_value(written_url))
    text = head + tables + _TAIL.format(name=next(iter(names)))
    return ProjectDraft(text, len(usable), len(proposals) - len(usable), variable)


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
        f"`source: {{path: {_value(given)}}}`."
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


def _entry(name: str, proposal: Proposal) -> str:
    segmentation = ", ".join(f"{key}: {_value(v)}" for key, v in proposal.segmentation.items())
    lines = [
        f"{_value(name)}:",
        f"  source: {{connection: {_CONNECTION}, table: {_value(proposal.table)}}}",
        f"  segmentation: {{{segmentation}}}",
    ]
    why = "".join(letter if letter.isprintable() else " " for letter in proposal.why)
    lines = lines if proposal.usable else [f"# {line}" for line in lines[:2]]
    return "".join(f"  {line}\n" for line in (f"# {why}", *lines))


def _names(proposals: Sequence[Proposal]) -> Iterator[tuple[str, Proposal]]:
    """A name for each table that clashes with no other table's assets."""
    taken: set[str] = set()
    for proposal in proposals:
        name = stem = _identifier(proposal.table)[:_LONGEST_NAME]
        number = 1
        while taken & (asset_names := {name.lower(), f"{name.lower()}_segments"}):
            name = f"{stem}_{(number := number + 1)}"
        taken |= asset_names
        yield name, proposal


def _identifier(text: str) -> str:
    name = re.sub(r"\W+", "_", text, flags=re.ASCII).strip("_") or "table"
    return f"_{name}" if name[0].isdigit() else name


def _value(text: str) -> str:
    """The text as a YAML scalar."""
    plain = re.fullmatch(r"[A-Za-z_][\w.]*", text) and text.lower() not in ("null", "true", "false")
    return text if plain else json.dumps(text, ensure_ascii=not text.isprintable())
