"""JSON Lines as chunks of text columns. Numbers keep their digits, and nested values stay JSON."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, repeat

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seg_assets.sources.files.formats.chunk import (
    UNNAMED,
    Chunk,
    Spelling,
    column_key,
    column_names,
)
from seg_assets.sources.files.formats.records import Records, Syntax, records
from seg_assets.sources.files.formats.text import undecodable
from seg_assets.sources.files.formats.uniform_json import uniform_columns
from seg_assets.sources.files.notation import NO_VALUE
from seg_assets.sources.files.options import MAX_RECORD_BYTES, ReadOptions, bad_file
from seg_assets.sources.json_text import as_texts, loads


def read_json_lines(
    file: str, blocks: Iterable[bytes], options: ReadOptions, line: int = 1
) -> Iterator[Chunk]:
    rest = b""
    for block in blocks:
        data = rest + block
        # A CR at the very end may be half of a line break.
        end = max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1
        whole, rest = data[:end], data[end:]
        if chunk := _uniform_chunk(file, whole, line, options):
            line += len(chunk.table)
        else:
            chunk = _chunk(file, lines := whole.splitlines(), line, options)
            line += len(lines)
        if len(rest) > MAX_RECORD_BYTES:
            raise bad_file(
                file,
                line,
                f"a line is longer than {MAX_RECORD_BYTES >> 20} MB. Write one object a line.",
            )
        yield chunk
    yield _chunk(file, [rest], line, options)


def line_records(file: str, blocks: Iterable[bytes]) -> Iterator[Records]:
    """The lines that hold something, found without parsing them."""
    for some in records(file, blocks, Syntax(" ", quotes=False), 0, 1):
        firsts = np.frombuffer(some.data, np.uint8)[some.starts]
        blank = [
            at
            for at in np.flatnonzero(firsts != ord("{")).tolist()
            if not _text(some.data[some.starts[at] : some.stops[at]], "replace")
        ]
        starts, stops, lines = (np.delete(a, blank) for a in (some.starts, some.stops, some.lines))
        yield replace(some, starts=starts, stops=stops, lines=lines)


def _text(line: bytes, errors: str = "strict") -> str:
    return line.decode(errors=errors).removeprefix("\ufeff").strip()


def _uniform_chunk(file: str, data: bytes, first: int, options: ReadOptions) -> Chunk | None:
    if not (found := uniform_columns(data)) or len(set(map(column_key, found))) < len(found):
        return None
    names, columns, textual = column_names(file, first, list(found)), [], set()
    for name, values in zip(names, found.values(), strict=True):
        text = values.text
        if options.null_values:
            is_boolean = pc.and_not(pc.is_in(text, pa.array(["true", "false"])), values.is_string)
            is_null = pc.and_not(pc.is_in(text, pa.array(options.null_values)), is_boolean)
            text = pc.if_else(is_null, None, text)
        strings = text.filter(values.is_string).drop_null()
        if _has_text(strings[:1].to_pylist()) or _has_text(strings.unique().to_pylist()):
            textual.add(name)
        columns.append(text)
    table, spelling = pa.Table.from_arrays(columns, names), Spelling(pointed=frozenset(names))
    return Chunk(table, range(first, first + len(table)), spelling, frozenset(textual))


def _has_text(values: Iterable[object]) -> bool:
    return any(type(value) is str and value.strip() not in NO_VALUE for value in values)


def _chunk(file: str, lines: list[bytes], first: int, options: ReadOptions) -> Chunk:
    objects, places = [], []
    for line, raw in enumerate(lines, first):
        try:
            if not (text := _text(raw)):
                continue
            value = loads(text)
        except UnicodeError as error:
            raise undecodable(file, line, error, options) from None
        except (ValueError, RecursionError) as error:
            value = getattr(error, "msg", "it is nested too deeply")
        if not isinstance(value, dict):
            cause = f" ({value})" if type(value) is str and text[0] != '"' else ""
            raise bad_file(file, line, f"this is no JSON object{cause}. Write one on each line.")
        objects.append(value)
        places.append(line)

    spellings: dict[str, list[str]] = {}
    for key in dict.fromkeys(chain.from_iterable(dict.fromkeys(map(tuple, objects)))):
        spellings.setdefault(column_key(key), []).append(key)
    names = column_names(file, first, [keys[0] for keys in spellings.values()])
    columns, textual = [], set()
    for name, keys in zip(names, spellings.values(), strict=True):
        values = list(map(dict.get, objects, repeat(keys[0])))
        for at, found in enumerate(objects if len(keys) > 1 else ()):
            present = [key for key in keys if key in found]
            column_names(file, places[at], [key if column_key(key) else '""' for key in present])
            values[at] = found[present[0]] if present else None
        if options.null_values:
            values = [None if v in options.null_values else v for v in values]
        kinds = set(map(type, values))
        if str in kinds and _has_text(values):
            textual.add(name)
        texts = as_texts(values, kinds)
        try:
            columns.append(pa.array(texts, pa.string()))
        except UnicodeEncodeError as error:
            line = places[texts.index(error.object)]
            raise bad_file(file, line, f"{name} holds half of a \\u pair. Repair it.") from None
    if objects and not names:  # {} is a row too
        columns, names = [pa.nulls(len(objects), pa.string())], [UNNAMED]
    table = pa.Table.from_arrays(columns, names)
    return Chunk(
        table, np.array(places, np.int64), Spelling(pointed=frozenset(names)), frozenset(textual)
    )
