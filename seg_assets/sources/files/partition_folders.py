"""Hive-style partition folders, such as `country=DE/year=2024/`, as columns of the files in them.

A folder's value has a type only if it is written exactly as that type prints, and is text
otherwise. So it is never ambiguous, and a column that widens to text has the folders' spelling.
"""

import re
from contextlib import suppress
from dataclasses import replace
from datetime import date
from urllib.parse import unquote

import pyarrow as pa

from seg_assets.sources.files.formats.chunk import Chunk, column_key

PARTITION_FOLDER = re.compile(r"(\w[\w .%-]*)=([^=]*)")

_NULL = "__HIVE_DEFAULT_PARTITION__"
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_ZERO_PADDED_KEYS = ("month", "week", "day", "hour", "minute")


def partition_values(file: str) -> dict[str, tuple[str, str]]:
    """The name and the value that each folder in a file's path gives, by column key."""
    if "=" not in file:
        return {}
    matches = filter(None, map(PARTITION_FOLDER.fullmatch, file.split("/")[:-1]))
    pairs = [(_unescaped(match[1]).strip(), _unescaped(match[2])) for match in matches]
    return {column_key(name): (name, value) for name, value in pairs}


def with_partition_columns(file: str, chunk: Chunk) -> Chunk:
    """The chunk with a column for each folder, unless the file has that column itself."""
    values, table = partition_values(file), chunk.table
    if not (values and table.num_columns):
        return chunk
    positions = {column_key(name): at for at, name in enumerate(table.column_names)}
    added = []
    for key, (name, text) in values.items():
        value, at = _typed(key, text), positions.get(key)
        if at is None:
            table = table.append_column(name, pa.repeat(value, len(table)))
            added.append((key, value.type))
        elif not chunk.spelling.typed:
            # In JSON, one chunk may lack a key that the next has, and both must give the same.
            filled = table[at].fill_null(value.cast(pa.string()))
            table = table.set_column(at, table.field(at), filled)
    spelling = replace(chunk.spelling, typed_columns=tuple(added))
    return replace(chunk, table=table, spelling=spelling)


def _unescaped(text: str) -> str:
    try:
        return unquote(text, errors="strict")
    except UnicodeDecodeError:  # the percent sign was no escape
        return text


def _typed(key: str, text: str) -> pa.Scalar:
    """A folder's value as an integer, a boolean or a date if it is written so, or else as text."""
    if text == _NULL:
        return pa.scalar(None)
    if _INTEGER.fullmatch(text) or (key in _ZERO_PADDED_KEYS and re.fullmatch("0[0-9]", text)):
        return pa.scalar(int(text))
    if text in ("true", "false"):
        return pa.scalar(text == "true")
    with suppress(ValueError):
        if (day := date.fromisoformat(text)).isoformat() == text:
            return pa.scalar(day)
    return pa.scalar(text)
