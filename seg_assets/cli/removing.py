"""`drop` and `clean`."""

from dataclasses import asdict
from datetime import date

import click

from seg_assets.cli import options
from seg_assets.cli.answer import current_answer
from seg_assets.cli.text import count, say, size


@click.command(short_help="Take a file, an account or days out of a table.")
@click.argument("name")
@click.option(
    "--file", "files", metavar="NAME", multiple=True, help="As `_file` has it. May be repeated."
)
@click.option(
    "--account",
    "accounts",
    metavar="NAME",
    multiple=True,
    help="As `_account` has it. May be repeated.",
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
        current_answer().tables.append({"name": name, "dropped": rows})
    else:
        say(f"{name}: dropped {count(rows, 'row')}")


@click.command(short_help="Remove files that are past retention.")
@options.names_argument
@options.json_option
@options.config_option
def clean(names: tuple[str, ...], as_json: bool, config: str | None) -> None:
    """Remove the files that these tables, or all, have not needed for `retention_days`."""
    project = options.open_project(config)
    from seg_assets.commands.clean import clean as clean_tables

    for table in clean_tables(project, names):
        if as_json:
            current_answer().tables.append(asdict(table))
        else:
            busy = "; a load is running, so data files were left alone" if table.busy else ""
            say(f"{table.name}: removed {count(table.files, 'file')}, {size(table.bytes)}{busy}")
            if table.tables:
                say(f"{table.name}: dropped {count(table.tables, 'numbered table')}")
