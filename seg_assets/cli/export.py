"""`seg-assets export`: write a published table to files."""

import click

from seg_assets.cli import options
from seg_assets.cli.result import current_result
from seg_assets.cli.text import count, note_escaped_formulas, say


@click.command(short_help="Write a table as CSV or Parquet files.")
@click.argument("name")
@click.argument("path")
@click.option(
    "--format", type=click.Choice(["csv", "parquet"]), help="Default: PATH's suffix, then csv."
)
@options.exact_option
@options.json_option
@options.config_option
def export(
    name: str, path: str, format: str | None, exact: bool, as_json: bool, config: str | None
) -> None:
    """Write a table to one file if PATH ends in .csv or .parquet, and else to a folder of files."""
    project = options.open_project(config)
    from seg_assets.commands.export import export as export_table

    exported = export_table(project, name, path, format, exact=exact)
    note_escaped_formulas(exported.escaped)
    if as_json:
        files = [str(file) for file in exported.files]
        current_result().tables.append({"name": name, "rows": exported.rows, "files": files})
        return
    say(
        f"{name}: wrote {count(exported.rows, 'row')} to {path} "
        f"({count(len(exported.files), 'file')}"
        + (", in place of what was there)" if exported.replaced else ")")
    )
