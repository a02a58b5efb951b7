"""Read JSON Lines as chunks of text columns."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seg_assets.sources.files.formats.chunk import Chunk, Spelling, column_key, column_names
from seg_assets.sources.files.formats.json_objects import (
    DECODER,
    chunk_of,
    has_text,
    renamed,
    repeated_key,
)
from seg_assets.sources.files.formats.records import Records, Syntax, records
from seg_assets.sources.files.formats.text import undecodable
from seg_assets.sources.files.options import MAX_RECORD_BYTES, ReadOptions, bad_file
from seg_assets.sources.flat_json import flat_columns, lines_of
from seg_assets.sources.json_text import RepeatedKeyError

_ADVICE = "Write one on each line, or set `records` to the key of the file's list of rows."


def read_json_lines(
    file: str, blocks: Iterable[bytes], options: ReadOptions, line: int = 1
) -> Iterator[Chunk]:
    rest = b""
    for block in blocks:
        data = rest + block
        # A CR at the very end may be half of a line break.
        end = max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1
        whole, rest = data[:end], data[end:]
        if chunk := _flat_chunk(file, whole, line, options):
            line += len(chunk.table)
        else:
            chunk = _chunk(file, lines := whole.splitlines(), line, options)
            line += len(lines)
        if len(rest) > MAX_RECORD_BYTES:
            problem = f"an object is longer than {MAX_RECORD_BYTES >> 20} MB."
            raise bad_file(file, line, f"{problem} {_ADVICE}")
        yield chunk
    yield _chunk(file, [rest], line, options)


def line_records(file: str, blocks: Iterable[bytes]) -> Iterator[Records]:
    """The lines that hold something, found without parsing them."""
    for batch in records(file, blocks, Syntax(" ", quotes=False), 0, 1):
        firsts = np.frombuffer(batch.data, np.uint8)[batch.starts]
        blank = [
            at
            for at in np.flatnonzero(firsts != ord("{")).tolist()
            if not _text(batch.data[batch.starts[at] : batch.stops[at]], "replace")
        ]
        starts, stops, lines = (
            np.delete(a, blank) for a in (batch.starts, batch.stops, batch.lines)
        )
        yield replace(batch, starts=starts, stops=stops, lines=lines)


def _text(line: bytes, errors: str = "strict") -> str:
    return line.decode(errors=errors).removeprefix("\ufeff").strip()


def _flat_chunk(file: str, data: bytes, first: int, options: ReadOptions) -> Chunk | None:
    """Parse lines by the fast path for flat objects, or return None if it does not apply."""
    by_key = (flat_columns(lines_of(data)) if data.endswith(b"\n") else None) or {}
    keys = renamed(by_key, options)
    if not keys or len(set(map(column_key, keys))) < len(keys):
        return None
    names, columns, textual = column_names(file, first, keys), [], set()
    for name, values in zip(names, by_key.values(), strict=True):
        text = values.text
        if options.null_values:
            is_boolean = pc.and_not(pc.is_in(text, pa.array(["true", "false"])), values.is_string)
            is_null = pc.and_not(pc.is_in(text, pa.array(options.null_values)), is_boolean)
            text = pc.if_else(is_null, None, text)
        strings = text.filter(values.is_string).drop_null()
        if has_text(strings[:1].to_pylist()) or has_text(strings.unique().to_pylist()):
            textual.add(name)
        columns.append(text)
    table, spelling = pa.Table.from_arrays(columns, names), Spelling(pointed=frozenset(names))
    return Chunk(table, range(first, first + len(table)), spelling, frozenset(textual))


def _chunk(file: str, lines: list[bytes], first: int, options: ReadOptions) -> Chunk:
    """Parse lines one by one, whatever objects they hold."""
    objects, places = [], []
    for line, raw in enumerate(lines, first):
        try:
            if not (text := _text(raw)):
                continue
            value = DECODER.decode(text)
        except RepeatedKeyError as error:
            raise repeated_key(file, line, error.key) from None
        except UnicodeError as error:
            raise undecodable(file, line, error, options) from None
        except (ValueError, RecursionError) as error:
            value = getattr(error, "msg", "it is nested too deeply")
        if not isinstance(value, dict):
            cause = f" ({value})" if type(value) is str and text[0] != '"' else ""
            raise bad_file(file, line, f"this is not a JSON object{cause}. {_ADVICE}")
        objects.append(value)
        places.append(line)

    return chunk_of(file, objects, places, options)
