"""`seg-assets log`: list a table's versions."""

from dataclasses import asdict
from itertools import islice
from typing import TYPE_CHECKING

import click

from seg_assets.cli import options
from seg_assets.cli.result import current_result
from seg_assets.cli.text import LISTED, row_changes, say, say_columns
from seg_assets.pipeline.reports import describe_column_changes

if TYPE_CHECKING:
    from seg_assets.commands.log import LogEntry


@click.command(short_help="List a table's versions, and what each changed.")
@click.argument("name")
@click.option("--all", "show_all", is_flag=True, help=f"List more than the latest {LISTED}.")
@options.json_option
@options.config_option
def log(name: str, show_all: bool, as_json: bool, config: str | None) -> None:
    """List the versions of a table that are within `retention_days`, the latest first."""
    project = options.open_project(config)
    from seg_assets.commands.log import log as log_entries

    entries = log_entries(project, name)
    if as_json:
        current_result().tables.append({"name": name, "versions": list(map(asdict, entries))})
        return
    rows = [
        (
            str(entry.version),
            # With every digit that the log has, so that `--at` this time gives this version.
            entry.at.replace(tzinfo=None).isoformat(" ", "milliseconds"),
            "" if entry.rows is None else f"{entry.rows:,}",
            entry.operation if entry.restored is None else f"restore of {entry.restored}",
            _what_changed(entry),
        )
        for entry in islice(entries, None if show_all else LISTED)
    ]
    header = ("version", f"time ({project.timezone.key})", "rows", "operation", "changes")
    say_columns(header, rows, right=(0, 2))
    if next(entries, None):
        say(f"These are the latest {LISTED} versions; --all lists the earlier ones.")


def _what_changed(entry: "LogEntry") -> str:
    parts = [row_changes(entry.changes) if entry.changes else "not counted"]
    if entry.columns:
        parts.append(describe_column_changes(entry.columns))
    if entry.undid_other_tool:
        parts.append("another tool's changes undone")
    return "; ".join(parts)
