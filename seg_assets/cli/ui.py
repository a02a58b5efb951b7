"""`seg-assets ui`: serve Dagster's UI for the project."""

import click

from seg_assets.cli import options
from seg_assets.cli.result import FAILED, current_result
from seg_assets.core.imports import allow_pandas


@click.command(short_help="Serve Dagster's UI and daemon for this project.")
@click.option(
    "--port", metavar="PORT", type=click.IntRange(1, 65_535), default=3000, help="Default: 3000."
)
@options.config_option
def ui(port: int, config: str | None) -> None:
    """Serve Dagster's UI on loopback, with schedules and sensors running, until Ctrl-C."""
    allow_pandas()
    from seg_assets.config.loader import find_config

    # A mistake in the file is then reported here, and not only in Dagster's log.
    options.open_project(config)
    from seg_assets.orchestration.ui import serve

    if status := serve(find_config(config), port):
        current_result().fail(FAILED, f"Dagster ended with status {status}.")
