"""Options that several commands share."""

import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from datetime import date
from typing import TYPE_CHECKING, Any

import click

from seg_assets.core.secrets import remember_named

if TYPE_CHECKING:
    from seg_assets.config.project import Project

Command = Callable[..., None]

PROJECT_FILE = "segments.yaml"

_CONFIG = "seg_assets.config"


def open_project(config: str | None) -> "Project":
    from seg_assets.config.environment import exported
    from seg_assets.config.loader import load_project

    project = load_project(config)
    click.get_current_context().with_resource(exported(project.environment))
    return project


def _config(context: click.Context, _: click.Parameter, file: str | None) -> str | None:
    """Resolve `-c`, which may stand before the command's name or after it."""
    context.meta[_CONFIG] = chosen = file or context.meta.get(_CONFIG)
    return chosen


def _day(context: click.Context, option: click.Parameter, text: str | None) -> date | None:
    if text is None:
        return None
    try:
        day = date.fromisoformat(text)
    except ValueError:
        raise click.BadParameter(f"{text} is not a date. Write it as 2026-01-31.") from None
    days = {**context.params, str(option.name): day}
    first, last = days.get("first_day"), days.get("last_day")
    if isinstance(first, date) and isinstance(last, date) and first > last:
        raise click.UsageError(f"--from {first} is after --to {last}. Swap them.")
    return day


def _parameters(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    parameters = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not (name and equals):
            raise click.BadParameter(f"{pair} is not NAME=VALUE, such as start=2026-01-01.")
        parameters[name] = value
    remember_named(parameters)
    return parameters


def _combined(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _config_option(**settings: Any) -> Callable[[Command], Command]:
    return click.option("-c", "--config", metavar="FILE", callback=_config, **settings)


_CONFIG_HELP = "The project's file. Default: $SEG_ASSETS_CONFIG, then ./segments.yaml."
config_option = _config_option(help=_CONFIG_HELP)
shared_config_option = _config_option(help=_CONFIG_HELP, expose_value=False)
demo_config_option = _config_option(help="In place of FOLDER: FOLDER/segments.yaml.")

names_argument = click.argument("names", nargs=-1, metavar="[NAME]...")


def _reserve_stdout(context: click.Context, _: click.Parameter, as_json: bool) -> bool:
    """With `--json`, send what a user's function prints to stderr, and not into the JSON."""
    if as_json:
        context.with_resource(redirect_stdout(sys.stderr))
    return as_json


json_option = click.option(
    "--json", "as_json", is_flag=True, callback=_reserve_stdout, help="Print one JSON object."
)
all_option = click.option(
    "--all", "show_all", is_flag=True, help="List every table and segment, uncut."
)
exact_option = click.option("--exact", is_flag=True, help="In CSV, leave formulas as they are.")
shrink_option = click.option(
    "--allow-shrink",
    is_flag=True,
    help="Publish even if the table is emptied or passes max_shrink.",
)

# These options are named as the fields of `RunOptions` are.
date_options = _combined(
    click.option("--from", "first_day", metavar="DATE", callback=_day, help="The first day."),
    click.option("--to", "last_day", metavar="DATE", callback=_day, help="The last day, included."),
)
source_options = _combined(
    date_options,
    click.option(
        "--param",
        "parameters",
        metavar="NAME=VALUE",
        multiple=True,
        callback=_parameters,
        help="Set one of the project's parameters. May be repeated.",
    ),
    click.option(
        "--workers", metavar="N", type=click.IntRange(min=1), help="How many reads at once."
    ),
)
load_options = _combined(
    source_options,
    click.option("--full", is_flag=True, help="Read every segment, changed or not."),
    click.option("--failed", is_flag=True, help="Only take up what failed last time."),
)
