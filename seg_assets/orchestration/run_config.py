"""The run config of a load, as Dagster's launchpad shows it."""

from collections.abc import Mapping
from datetime import date
from typing import Any

import dagster as dg
from pydantic import Field

from seg_assets.core.errors import ConfigError
from seg_assets.core.secrets import remember_named
from seg_assets.pipeline.options import RunOptions


class LoadConfig(dg.Config):
    """The options of a load."""

    first_day: str | None = Field(None, description="Load from this day, such as 2026-01-31.")
    last_day: str | None = Field(None, description="Load through this day.")
    parameters: dict[str, Any] = Field({}, description="Values for the project's `parameters`.")
    full: bool = Field(False, description="Read every segment, changed or not.")
    allow_shrink: bool = Field(
        False, description="Publish even if that empties the table or passes `max_shrink`."
    )
    workers: int | None = Field(None, description="How many segments to read at once.")
    waiting_only: bool = Field(
        False,
        description="Where segments accumulate, merge those that were materialised and read no "
        "others.",
    )
    settled_only: bool = Field(
        False, description="Leave a file that is still being written for a later run."
    )
    new_only: bool = Field(False, description="Read only accounts that have not been read yet.")


SCHEMA = LoadConfig.to_fields_dict()
"""For every op: deriving it from the class each time would slow the definitions by a tenth."""


def run_options(values: Mapping[str, Any]) -> RunOptions:
    """Check a step's config, and convert it to the options of `commands.run`."""
    config = LoadConfig(**values)
    first_day, last_day = _day("first_day", config.first_day), _day("last_day", config.last_day)
    if first_day and last_day and first_day > last_day:
        raise ConfigError(f"`first_day` {first_day} is after `last_day` {last_day}. Swap them.")
    if config.workers is not None and config.workers < 1:
        raise ConfigError(f"`workers` is {config.workers}. Use 1 or more, or leave it out.")
    for name, value in config.parameters.items():
        if isinstance(value, list | dict):
            raise ConfigError(f"the parameter {name} needs one value: a text, a number or a date.")
    parameters = {name: str(value) for name, value in config.parameters.items()}
    remember_named(parameters)
    return RunOptions(
        first_day=first_day,
        last_day=last_day,
        parameters=parameters,
        full=config.full,
        allow_shrink=config.allow_shrink,
        workers=config.workers,
        waiting_only=config.waiting_only,
        settled_only=config.settled_only,
        new_only=config.new_only,
    )


def _day(setting: str, text: str | None) -> date | None:
    try:
        return None if text is None else date.fromisoformat(text)
    except ValueError:
        raise ConfigError(f"`{setting}`: {text} is not a date. Write it as 2026-01-31.") from None
