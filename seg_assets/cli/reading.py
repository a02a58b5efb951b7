"""`query` and `export`."""

import sys

import click

from seg_assets.cli import options, rows
from seg_assets.cli.answer import current_answer
from seg_assets.cli.text import count, note, say

_exact_option = click.option(
    "--exact",
    is_flag=True,
    help="In CSV, leave formulas as they are.",
)


@click.command(short_help="Run SQL on the published tables.")
@click.argument("sql")
@click.option(
    "--format", type=click.Choice(list(rows.WRITERS)), default="table", help="Default: table."
)
@_exact_option
@options.config_option
def query(sql: str, format: str, exact: bool, config: str | None) -> None:
    """Run one DuckDB query on the published tables. With - as SQL, read it from stdin."""
    project = options.open_project(config)
    from seg_assets.commands.query import query_as_text

    sql = sys.stdin.read() if sql == "-" else sql
    with query_as_text(project, sql, escape_formulas=format == "csv" and not exact) as result:
        rows.WRITERS[format](result)
        _note_escaped(result.escaped())


@click.command(short_help="Write a table as CSV or Parquet files.")
@click.argument("name")
@click.argument("path")
@click.option(
    "--format", type=click.Choice(["csv", "parquet"]), help="Default: PATH's suffix, then csv."
)
@_exact_option
@options.json_option
@options.config_option
def export(
    name: str, path: str, format: str | None, exact: bool, as_json: bool, config: str | None
) -> None:
    """Write a table to one file if PATH ends in .csv or .parquet, and else to a folder of files."""
    project = options.open_project(config)
    from seg_assets.commands.export import export as export_table

    done = export_table(project, name, path, format, exact=exact)
    _note_escaped(done.escaped)
    if as_json:
        files = [str(file) for file in done.files]
        current_answer().tables.append({"name": name, "rows": done.rows, "files": files})
        return
    say(
        f"{name}: wrote {count(done.rows, 'row')} to {path} ({count(len(done.files), 'file')}"
        + (", in place of what was there)" if done.replaced else ")")
    )


def _note_escaped(texts: int) -> None:
    if texts:
        sys.stdout.flush()
        note(
            f"Put an apostrophe before {count(texts, 'text')} that a spreadsheet would run as a "
            "formula. --exact writes every value unchanged."
        )
