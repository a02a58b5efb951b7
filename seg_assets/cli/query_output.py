"""Print a query's rows as a table, CSV or JSON. The last two keep every digit, and stream."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, islice
from typing import TYPE_CHECKING

import click

from seg_assets.cli.text import count, note, printable_lines, say_columns

if TYPE_CHECKING:
    from seg_assets.commands.query import TextResult, ValueType

TABLE_ROWS = 1_000

_NEEDS_QUOTES = re.compile(r'[",\r\n]')
_JSON_NUMBER = re.compile(r"-?\d")
_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|-?Infinity|NaN')
_NOT_FINITE = {"NaN": '"nan"', "Infinity": '"inf"', "-Infinity": '"-inf"'}


def write_table(result: "TextResult") -> None:
    rows = list(islice(chain.from_iterable(result.batches), TABLE_ROWS + 1))
    cells = [["NULL" if cell is None else cell for cell in row] for row in rows[:TABLE_ROWS]]
    numbers = [
        position for position, value_type in enumerate(result.value_types) if value_type == "number"
    ]
    say_columns(result.names, cells, numbers)
    sys.stdout.flush()
    if len(rows) > TABLE_ROWS:
        note(f"These are the first {TABLE_ROWS:,} rows. --format csv or json gives them all.")
    else:
        note(f"({count(len(rows), 'row')})")


def write_csv(result: "TextResult") -> None:
    """Print CSV. NULL is an empty field and the empty string a quoted one, as in PostgreSQL."""
    # A query that fails at once prints nothing.
    first = next(result.batches, [])
    for batch in chain([[result.names, *first]], result.batches):
        lines = "\n".join([",".join(map(_csv_field, row)) for row in batch])
        print(printable_lines(lines) if sys.stdout.isatty() else lines)


def write_json(result: "TextResult") -> None:
    keys = [json.dumps(name) for name in _distinct(result.names)]
    opening = "[\n"
    for batch in result.batches:
        objects = (_json_object(keys, result.value_types, row) for row in batch)
        sys.stdout.write(opening + ",\n".join(objects))
        opening = ",\n"
    print("[]" if opening == "[\n" else "\n]")


WRITERS: dict[str, Callable[["TextResult"], None]] = {
    "table": write_table,
    "csv": write_csv,
    "json": write_json,
}

format_option = click.option(
    "--format", type=click.Choice(list(WRITERS)), default="table", help="Default: table."
)


def _csv_field(text: str | None) -> str:
    if text is None:
        return ""
    return text if text and not _NEEDS_QUOTES.search(text) else '"' + text.replace('"', '""') + '"'


def _json_object(
    keys: Sequence[str], value_types: Sequence["ValueType"], row: Iterable[str | None]
) -> str:
    fields = zip(keys, value_types, row, strict=True)
    return (
        "{"
        + ", ".join([f"{key}: {_json_value(value_type, text)}" for key, value_type, text in fields])
        + "}"
    )


def _json_value(value_type: "ValueType", text: str | None) -> str:
    if text is None:
        return "null"
    if value_type == "boolean" or (value_type == "number" and _JSON_NUMBER.match(text)):
        return text
    if value_type == "json":
        # Not parsed and written again, which would round its numbers.
        return _JSON_TOKEN.sub(
            lambda m: _NOT_FINITE.get(m[0]) or json.dumps(json.loads(m[0])), text
        )
    return json.dumps(text)


def _distinct(names: Sequence[str]) -> list[str]:
    """Number the column names that repeat, as a join's may: a JSON object would keep only one."""
    keys: list[str] = []
    for name in names:
        key, number = name, 0
        while key in keys or (number and key in names):
            number += 1
            key = f"{name}_{number}"
        keys.append(key)
    return keys
