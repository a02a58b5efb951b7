"""`seg-assets changes`: print the rows that differ between two versions of a table."""

import click

from seg_assets.cli import options, query_output
from seg_assets.cli.text import note, note_escaped_formulas


@click.command(short_help="Print the rows that a version inserted, updated and deleted.")
@click.argument("name")
@click.option("--since", metavar="VERSION|TIME", help="Default: the version before.")
@click.option("--at", metavar="VERSION|TIME", help="The later version. Default: the latest.")
@query_output.format_option
@options.exact_option
@options.config_option
def changes(
    name: str, since: str | None, at: str | None, format: str, exact: bool, config: str | None
) -> None:
    """Print the rows that differ between two versions of a table.

    The column _change says insert, update (with the new row) or delete (with the old one).
    """
    project = options.open_project(config)
    from seg_assets.commands.changes import changes_as_text, comparison_of

    compared = comparison_of(project, name, since, at)
    earlier = "its first load" if compared.since is None else f"since version {compared.since}"
    note(f"{name}: version {compared.at}, {earlier}")
    escapes = format == "csv" and not exact
    with changes_as_text(project, compared, escape_formulas=escapes) as result:
        query_output.WRITERS[format](result)
        note_escaped_formulas(result.escaped())
