"""`seg-assets drop`: remove a file, an account or a range of days from a table."""

from datetime import date

import click

from seg_assets.cli import options
from seg_assets.cli.result import current_result
from seg_assets.cli.text import count, say


@click.command(short_help="Take a file, an account or days out of a table.")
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
@options.date_options
@options.shrink_option
@options.json_option
@options.config_option
def drop(
    name: str,
    files: tuple[str, ...],
    accounts: tuple[str, ...],
    first_day: date | None,
    last_day: date | None,
    allow_shrink: bool,
    as_json: bool,
    config: str | None,
) -> None:
    """Take the rows of a file, an account or a range of days, which may be open, out of a table."""
    if sum(map(bool, (files, accounts, first_day or last_day))) != 1:
        raise click.UsageError(
            "say what to drop: a --file, an --account, or days with --from, --to or both."
        )
    project = options.open_project(config)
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
