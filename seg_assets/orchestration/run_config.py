"""The options of a load: the user's are its run config, and a sensor's is a run tag."""

from collections.abc import Mapping
from datetime import date
from typing import Any, Literal

import dagster as dg
from pydantic import Field

from seg_assets.core.errors import ConfigError
from seg_assets.core.secrets import remember_named
from seg_assets.pipeline.options import RunOptions

ONLY_TAG = "seg_assets/only"
"""Narrows a sensor's run. It is a tag, so that the launchpad does not offer it."""
_ONLY = {"waiting_only": "picked", "settled_only": "settled", "new_only": "new"}


class LoadConfig(dg.Config):
    """The options of a load."""

    # No default is None, since the launchpad leaves such a key out.
    first_day: str | None = Field(
        "", description="Load from this day, such as 2026-01-31. Empty: as the perimeter says."
    )
    last_day: str | None = Field(
        "", description="Load through this day. Empty: as the perimeter says."
    )
    parameters: dict[str, Any] = Field({}, description="Values for the project's `parameters`.")
    full: bool = Field(False, description="Read every segment, changed or not.")
    allow_shrink: bool = Field(
        False, description="Publish even if that empties the table or passes `max_shrink`."
    )
    workers: int | None = Field(
        0, description="How many segments to read at once. 0: as the settings say."
    )


SCHEMA = LoadConfig.to_fields_dict()
"""For every op: deriving it from the class each time would slow the definitions by a tenth."""


def only_tags(option: Literal["waiting_only", "settled_only", "new_only"] | None) -> dict[str, str]:
    """The tags of a run that has this one of the `RunOptions` set."""
    return {ONLY_TAG: _ONLY[option]} if option else {}


def run_options(values: Mapping[str, Any], tags: Mapping[str, str]) -> RunOptions:
    """Check a step's config and its run's tags, and convert them for `commands.run`."""
    config = LoadConfig(**values)
    first_day, last_day = _day("first_day", config.first_day), _day("last_day", config.last_day)
    if config.workers is not None and config.workers < 0:
        raise ConfigError(f"`workers` is {config.workers}. Use 1 or more, or leave it out.")
    if (only := tags.get(ONLY_TAG)) not in (None, *_ONLY.values()):
        raise ConfigError(
            f"the run's tag `{ONLY_TAG}` is {only}. Use picked, settled or new, or remove the tag."
        )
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
        workers=config.workers or None,
        waiting_only=only == _ONLY["waiting_only"],
        settled_only=only == _ONLY["settled_only"],
        new_only=only == _ONLY["new_only"],
    )


def _day(setting: str, text: str | None) -> date | None:
    try:
        return date.fromisoformat(text) if text else None
    except ValueError:
        raise ConfigError(f"`{setting}`: {text} is not a date. Write it as 2026-01-31.") from None
