"""Convert users' values to the type of a split key, and to segment keys."""

import hashlib
import re
from datetime import UTC, date, datetime, time, tzinfo
from decimal import Decimal, InvalidOperation

from seg_assets.core.errors import ConfigError
from seg_assets.core.plan import NUMBER_KINDS, TIME_KINDS, Key
from seg_assets.core.slices import Value

NULL_SEGMENT = "(null)"
REST_SEGMENT = "(rest)"

_LONGEST_KEY = 100
_BOOLEANS_AS_NUMBERS = {"true": 1, "false": 0}
# Dagster's own syntax for ranges and lists of partitions, and what would not show.
_UNSAFE = re.compile(r"""[%|,\[\]"\\\x00-\x1f\x7f]|(?<=\.)\.|^[(.\s]|[.\s]$""")


def spell(value: Value | None) -> str:
    """The value as a segment key that Dagster accepts. Different texts give different keys."""
    if value is None:
        return NULL_SEGMENT
    text = as_text(value)
    key = _UNSAFE.sub(lambda c: "".join(f"%{byte:02X}" for byte in c[0].encode()), text)
    if len(key) > _LONGEST_KEY:
        return f"{key[:_LONGEST_KEY]}~{hashlib.sha256(text.encode()).hexdigest()[:12]}"
    return key or "(empty)"


def as_text(value: Value) -> str:
    match value:
        case bool():
            return str(value).lower()
        case bytes():
            return value.hex()
        case Decimal():
            return f"{value:f}"
        case _:
            return str(value)


def as_number(value: Value, key: Key) -> int | Decimal:
    try:
        number = Decimal(str(value))
    except InvalidOperation:
        number = Decimal("NaN")
    if not number.is_finite() or abs(number.adjusted()) > 400:
        raise ConfigError(f"{as_text(value)!r} is not a number, and {key.name} holds numbers.")
    return int(number) if number == int(number) else number


def as_time(value: Value, key: Key) -> date:
    """The value as a date, or as a datetime if it has a time of day."""
    if isinstance(value, date):
        return value
    text = as_text(value).strip()
    if key.stored_as and len(text) <= len(key.stored_as.pattern) + 2:
        stored = key.stored_as.read(text)
        if stored:
            return stored if key.stored_as.has_time else stored.date()
    try:
        return date.fromisoformat(text) if len(text) <= 10 else datetime.fromisoformat(text)
    except ValueError:
        raise ConfigError(
            f"{text!r} is not a date, and {key.name} holds dates. Write it as 2024-12-31."
        ) from None


def local(value: date, zone: tzinfo) -> datetime:
    """The moment in the project's zone. A date is its midnight, a naive time is local."""
    moment = value if isinstance(value, datetime) else datetime.combine(value, time())
    return moment.astimezone(zone) if moment.tzinfo else moment.replace(tzinfo=zone)


def time_for(key: Key, value: date, zone: tzinfo) -> date:
    """The moment as a value of this key: a UTC instant, a wall-clock time or a date."""
    moment = local(value, zone)
    if key.kind == "instant":
        return moment.astimezone(UTC)
    return moment.date() if key.kind == "date" else moment.replace(tzinfo=None, fold=0)


def value_for(key: Key, value: Value | None, zone: tzinfo) -> Value | None:
    """The value in the key's own type, so that "1" finds the integer 1 and 1 finds the text."""
    if value is None or (key.kind == "binary" and isinstance(value, bytes)):
        return value
    text = as_text(value)
    if text in key.null_values:
        return None
    if key.kind in NUMBER_KINDS:
        return as_number(_BOOLEANS_AS_NUMBERS.get(text.lower(), value), key)
    if key.kind in TIME_KINDS:
        return time_for(key, as_time(value, key), zone)
    if key.kind == "binary":
        try:
            return bytes.fromhex(text)
        except ValueError:
            raise ConfigError(f"{key.name} is binary, so write {text!r} in hexadecimal.") from None
    if key.kind == "boolean":
        if text.lower() not in ("true", "false", "1", "0"):
            raise ConfigError(f"{text!r} is not true or false, and {key.name} is a boolean.")
        return text.lower() in ("true", "1")
    return text
