"""Fill in `${NAME}` in the names of source and destination tables, when a project is loaded.

A name whose variable is not set stays as it was written, so that definitions load without it.
`check_filled` then refuses to use the table.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from typing import TypeVar

from pydantic import BaseModel

from seg_assets.core.errors import ConfigError, blaming
from seg_assets.core.settings import VARIABLE, expand

M = TypeVar("M", bound=BaseModel)

WRITTEN_FOR_A_DATABASE = ("source.join.table", "destination.table")
"""A listed table's own name comes from the source, so it is only ever text."""
TABLE_NAMES = ("source.table", *WRITTEN_FOR_A_DATABASE)


def filled(settings: M, environment: Mapping[str, str], keys: Sequence[str] = TABLE_NAMES) -> M:
    for key, text in list(_with_variables(settings, keys)):
        with suppress(ConfigError):
            settings = _replaced(settings, key, expand(text, environment) or text)
    return settings


def check_filled(settings: object, environment: Mapping[str, str], keys: Sequence[str]) -> None:
    for key, text in _with_variables(settings, keys):
        with blaming(key):
            expand(text, environment)
        raise ConfigError(f"{text} gave no table's name when the project was loaded. Set it.", key)


def _with_variables(settings: object, keys: Sequence[str]) -> Iterator[tuple[str, str]]:
    for key in keys:
        text = reduce(lambda block, step: getattr(block, step, None), key.split("."), settings)
        if isinstance(text, str) and VARIABLE.search(text):
            yield key, text


def _replaced(settings: M, key: str, text: str) -> M:
    step, _, rest = key.partition(".")
    value = _replaced(getattr(settings, step), rest, text) if rest else text
    return settings.model_copy(update={step: value})
