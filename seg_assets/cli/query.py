"""`seg-assets query`: run SQL on the published tables."""

import sys

import click

from seg_assets.cli import options, query_output
from seg_assets.cli.text import (
    note_escaped_formulas,
)


@click.command(short_help="Run SQL on the published tables.")
@click.argument("sql")
@click.option(
    "--format",
    type=click.Choice(list(query_output.WRITERS)),
    default="table",
    help="Default: table.",
)
@options.exact_option
@options.config_option
def query(sql: str, format: str, exact: bool, config: str | None) -> None:
    """Run one DuckDB query on the published tables. With - as SQL, read it from stdin."""
    project = options.open_project(config)
    from seg_assets.commands.query import query_as_text

    sql = sys.stdin.read() if sql == "-" else sql
    with query_as_text(project, sql, escape_formulas=format == "csv" and not exact) as result:
        query_output.WRITERS[format](result)
        note_escaped_formulas(result.escaped())
