"""`seg-assets query`: run SQL on the published tables."""

import sys

import click

from seg_assets.cli import options, query_output
from seg_assets.cli.text import note_escaped_formulas


@click.command(short_help="Run SQL on the published tables.")
@click.argument("sql")
@click.option(
    "--at",
    metavar="[NAME=]VERSION|TIME",
    multiple=True,
    help="Read earlier versions. With NAME= it is for that table, and may be repeated.",
)
@query_output.format_option
@options.exact_option
@options.config_option
def query(sql: str, at: tuple[str, ...], format: str, exact: bool, config: str | None) -> None:
    """Run one DuckDB query on the published tables. With - as SQL, read it from stdin."""
    project = options.open_project(config)
    from seg_assets.commands.query import query_as_text
    from seg_assets.commands.versions import ChosenVersions

    versions, escapes = ChosenVersions.parse(project, at), format == "csv" and not exact
    sql = sys.stdin.read() if sql == "-" else sql
    with query_as_text(project, sql, at=versions, escape_formulas=escapes) as result:
        query_output.WRITERS[format](result)
        note_escaped_formulas(result.escaped())
