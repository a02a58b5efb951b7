"""The ends of a range: literals, `now`, offsets, parameters and queries."""

import re
from datetime import UTC, timedelta

from dateutil.relativedelta import relativedelta

from seg_assets.core.errors import ConfigError, did_you_mean
from seg_assets.core.plan import NUMBER_KINDS, Key
from seg_assets.core.protocols import Keyed
from seg_assets.core.settings import Scalar, Settings
from seg_assets.core.slices import Value
from seg_assets.core.values import as_number, as_time
from seg_assets.modes.base import Context

_NOW = re.compile(r"now(?:\(\))?(?:([+-]\d{1,5})(h|d|w|mo|y))?")
_UNITS = {
    "d": relativedelta(days=1),
    "w": relativedelta(weeks=1),
    "mo": relativedelta(months=1),
    "y": relativedelta(years=1),
}


class Parameter(Settings):
    """A bound that one of the project's parameters gives."""

    parameter: str


class Query(Settings):
    """A bound that a SQL query of the source gives."""

    query: str


Bound = Scalar | Parameter | Query


def resolve(bound: Bound | None, key: Key, source: Keyed, context: Context) -> Value | None:
    """A bound's value: a number, a date (a whole day) or a datetime. None is an open end."""
    value: Value | None
    match bound:
        case None:
            return None
        case Parameter(parameter=name):
            if name not in context.parameters:
                raise ConfigError(
                    f"there is no parameter {name}. Add it under `parameters`, or pass "
                    f"--param {name}=VALUE. {did_you_mean(name, context.parameters)}"
                )
            value = context.parameters[name]
        case Query(query=query):
            value = source.scalar(query, key)
            if value is None:
                raise ConfigError(
                    "the bound's query gave no value. Give it a default with COALESCE, or leave "
                    "the bound out for an open end."
                )
        case _:
            value = bound
    return typed(value, key, context)


def typed(value: Value, key: Key, context: Context) -> Value:
    """The value in the key's type, with `now` and offsets such as `now-365d` worked out."""
    if key.kind in NUMBER_KINDS:
        return as_number(value, key)
    text = value.lower().replace(" ", "") if isinstance(value, str) else ""
    if not text.startswith("now"):
        return as_time(value, key)
    if not (match := _NOW.fullmatch(text)):
        raise ConfigError(
            f"{value!r} is not an offset. Write now-365d; the units are h, d, w, mo and y."
        )
    if match[2] in _UNITS:
        try:
            return context.today + _UNITS[match[2]] * int(match[1])
        except ValueError:
            raise ConfigError(f"{value!r} is outside the calendar. Use a smaller offset.") from None
    return context.now.astimezone(UTC) + timedelta(hours=int(match[1] or 0))
