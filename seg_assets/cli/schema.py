"""`seg-assets schema`: print the JSON Schema of segments.yaml."""

import click

from seg_assets.cli import options


@click.command(short_help="Print the JSON Schema of segments.yaml.")
@options.config_option
def schema(config: str | None) -> None:
    """Print the JSON Schema of segments.yaml, with which an editor completes and checks it."""
    from seg_assets.config.schema import schema_text

    click.echo(schema_text(), nl=False)
