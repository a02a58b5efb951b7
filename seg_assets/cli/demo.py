"""`seg-assets demo`: write a sample project and load it."""

import shlex
from pathlib import Path

import click

from seg_assets.cli import options
from seg_assets.cli.text import count, note, say, say_next_steps
from seg_assets.core.errors import LoadError
from seg_assets.core.imports import allow_pandas

DEMO_FOLDER = "seg-assets-demo"


@click.command(short_help="Write a sample project and load it through Dagster.")
@click.argument("folder", required=False, type=click.Path(file_okay=False, path_type=Path))
@options.demo_config_option
def demo(folder: Path | None, config: str | None) -> None:
    """Write a sample project in FOLDER (default seg-assets-demo) and load it through Dagster.

    It needs no server and no network.
    """
    if config and (folder or Path(config).name != options.PROJECT_FILE):
        raise click.UsageError(f"give either FOLDER or -c FOLDER/{options.PROJECT_FILE}.")
    folder = Path(config).parent if config else folder or Path(DEMO_FOLDER)
    note(f"Loading a sample project in {folder} through Dagster...")
    allow_pandas()
    from seg_assets.demo.load import run_demo

    tables = run_demo(folder)
    for table in tables:
        if table.rows is None:
            raise LoadError(
                f"{table.name} was not published. `seg-assets run` in {folder} says why."
            )
        say(f"{table.name}: {count(table.rows, 'row')} in {count(len(table.segments), 'segment')}")
    say_next_steps(
        (f"cd {shlex.quote(str(folder))}", f"the project is {options.PROJECT_FILE}"),
        ("seg-assets plan", "the segments, and what a run would read"),
        ("seg-assets run", "reads only what changed"),
        (f'seg-assets query "from {tables[0].name} limit 5"', "SQL on the tables"),
        ("seg-assets ui", "the same in Dagster"),
        ("cp samples/returns_4.csv inbox/", "while the UI runs: the table `returns` grows"),
    )
