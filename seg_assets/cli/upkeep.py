"""`seg-assets remove` and `seg-assets rename`: act on a whole table in the lake."""

import sys
from dataclasses import asdict

import click

from seg_assets.cli import options
from seg_assets.cli.result import current_result
from seg_assets.cli.text import age, count, note, say, size
from seg_assets.core.errors import ConfigError, LoadError

_yes_option = click.option("--yes", is_flag=True, help="Do not ask for a confirmation.")


@click.command(short_help="Delete a table and its history from the lake.")
@click.argument("name")
@_yes_option
@options.json_option
@options.config_option
def remove(name: str, yes: bool, as_json: bool, config: str | None) -> None:
    """Delete a table from the lake, with its versions and its history. Its destination stays."""
    _keep_up(name, None, config, yes=yes, as_json=as_json)


@click.command(short_help="Give a table and its history another name in the lake.")
@click.argument("old")
@click.argument("new")
@_yes_option
@options.json_option
@options.config_option
def rename(old: str, new: str, yes: bool, as_json: bool, config: str | None) -> None:
    """Rename a table in the lake, with its versions and its history. Edit the project yourself."""
    _keep_up(old, new, config, yes=yes, as_json=as_json)


def _keep_up(name: str, new: str | None, config: str | None, *, yes: bool, as_json: bool) -> None:
    project = options.open_project(config)
    from seg_assets.commands.upkeep import carry_out, prepare

    upkeep = prepare(project, name, new)
    for table in upkeep.tables:
        facts = [] if table.rows is None else [count(table.rows, "row")]
        facts += [f"checked {age(table.checked_at)}"] if table.checked_at else []
        facts += [f"{size(table.bytes)} in {count(table.files, 'file')}"]
        fate = f"becomes {table.new_name}" if new else "is deleted for good, with every version"
        note(f"{table.name} {fate}: {', '.join(facts)}.")
    for warning in upkeep.warnings:
        note(warning)
    if not yes:
        _confirm()
    carry_out(project, upkeep)
    for table in upkeep.tables:
        if as_json:
            current_result().tables.append(asdict(table))
        else:
            say(f"{table.name}: renamed to {table.new_name}" if new else f"{table.name}: removed")


def _confirm() -> None:
    if not sys.stdin.isatty():
        raise ConfigError("nothing was changed. To go on, add --yes.")
    print("Go on? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise LoadError("nothing was changed.")
