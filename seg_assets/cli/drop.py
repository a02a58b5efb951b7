"""`seg-assets drop`: remove a file, an account, a range of days or matching rows from a table."""

from dataclasses import asdict
from datetime import date
from typing import TYPE_CHECKING

import click

from seg_assets.cli import options
from seg_assets.cli.result import current_result
from seg_assets.cli.text import count, say

if TYPE_CHECKING:
    from seg_assets.commands.drop_where import Dropped


@click.command(short_help="Take a file, an account, days or rows out of a table.")
@click.argument("name")
@click.option(
    "--file", "files", metavar="NAME", multiple=True, help="A value of `_file`. May be repeated."
)
@click.option(
    "--account",
    "accounts",
    metavar="NAME",
    multiple=True,
    help="A value of `_account`. May be repeated.",
)
@click.option("--where", metavar="SQL", help="The rows that match, in the table's history too.")
@options.date_options
@options.shrink_option
@options.json_option
@options.config_option
def drop(
    name: str,
    files: tuple[str, ...],
    accounts: tuple[str, ...],
    where: str | None,
    first_day: date | None,
    last_day: date | None,
    allow_shrink: bool,
    as_json: bool,
    config: str | None,
) -> None:
    """Take out a table's rows by their file, their account, a range of days or a condition."""
    if sum(map(bool, (files, accounts, where is not None, first_day or last_day))) != 1:
        raise click.UsageError(
            "say what to drop: a --file, an --account, rows with --where, or days with --from, "
            "--to or both."
        )
    project = options.open_project(config)
    if where is not None:
        from seg_assets.commands.drop_where import drop_where

        dropped = drop_where(project, name, where, allow_shrink=allow_shrink)
        if as_json:
            current_result().tables.append(asdict(dropped))
        else:
            _say_dropped(dropped, has_source=name in project.tables)
        return
    from seg_assets.commands.drop import drop_accounts, drop_dates, drop_files

    if files:
        rows = drop_files(project, name, files, allow_shrink=allow_shrink)
    elif accounts:
        rows = drop_accounts(project, name, accounts, allow_shrink=allow_shrink)
    else:
        rows = drop_dates(project, name, first_day, last_day, allow_shrink=allow_shrink)
    if as_json:
        current_result().tables.append({"name": name, "dropped": rows})
    else:
        say(f"{name}: dropped {count(rows, 'row')}")


def _say_dropped(result: "Dropped", *, has_source: bool) -> None:
    others = {"from staged segments": result.staged, "from its history": result.history}
    counts = [count(result.dropped, "row"), *(f"{n:,} {at}" for at, n in others.items() if n)]
    say(f"{result.name}: dropped {', '.join(counts)}")
    if hashed := ", ".join(result.hashed_columns):
        say(f"  A condition on a hashed column needs the hash, not the raw value: {hashed}")
    if missed := result.missed:
        causes = []
        if missed.null_rows:
            causes.append(f"{count(missed.null_rows, 'row')} with NULL in the condition's columns")
        if missed.former_columns:
            causes.append(f"the former columns {', '.join(missed.former_columns)}")
        say(f"  The condition may miss rows of {missed.history}. It has {', and '.join(causes)}.")
        on = "the former" if missed.former_columns else "other"
        say(f"  Choose those by {on} columns: seg-assets drop {missed.history} --where SQL")
    if has_source:
        say("  Rows that the source still has come back with a run, unless you delete them there.")
    if result.transforms:
        say(f"  Its transforms follow when they run: seg-assets run {' '.join(result.transforms)}")
    for name in result.transforms_with_history:
        say(f"  The history of {name} keeps its rows. Then: seg-assets drop {name} --where SQL")
    say("  Earlier versions keep the rows until their retention ends, or: seg-assets clean --now")
