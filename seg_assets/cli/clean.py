"""`seg-assets clean`: delete the files that are past retention, or all earlier versions."""

from dataclasses import asdict

import click

from seg_assets.cli import options
from seg_assets.cli.result import current_result
from seg_assets.cli.text import (
    count,
    say,
    size,
)


@click.command(short_help="Remove files that are past retention.")
@options.names_argument
@click.option("--now", is_flag=True, help="Remove every earlier version, whatever its age.")
@options.json_option
@options.config_option
def clean(names: tuple[str, ...], now: bool, as_json: bool, config: str | None) -> None:
    """Remove the files that these tables, or all, have not needed for `retention_days`."""
    project = options.open_project(config)
    from seg_assets.commands.clean import clean as clean_expired
    from seg_assets.commands.clean import clean_now

    for table in (clean_now if now else clean_expired)(project, names):
        if as_json:
            current_result().tables.append(asdict(table))
        else:
            busy = "; a load is running, so data files were left alone" if table.busy else ""
            say(f"{table.name}: removed {count(table.files, 'file')}, {size(table.bytes)}{busy}")
            if table.tables:
                say(f"{table.name}: dropped {count(table.tables, 'numbered table')}")
