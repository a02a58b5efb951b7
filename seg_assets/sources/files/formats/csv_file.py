"""CSV and TSV as chunks of text columns."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import pyarrow as pa
from pyarrow import csv

from seg_assets.sources.files.formats import grid
from seg_assets.sources.files.formats.chunk import Chunk, Spelling
from seg_assets.sources.files.formats.csv_head import Head, read_head, split_rows
from seg_assets.sources.files.formats.records import Records, records
from seg_assets.sources.files.formats.text import undecodable
from seg_assets.sources.files.options import BadFileError, ReadOptions, bad_file

_HEAD_BYTES = 2**20


def open_csv(
    file: str, blocks: Iterable[bytes], options: ReadOptions, *, tabs: bool
) -> tuple[Head, Iterator[Records]] | None:
    """The header, and the records below it without the totals. None for an empty file."""
    blocks, top = iter(blocks), b""
    while len(top) < _HEAD_BYTES and (block := next(blocks, None)) is not None:
        top = top + block if top else block
    if (head := read_head(file, top, options, tabs=tabs)) is None:
        return None
    below = records(file, chain([top[head.offset :]], blocks), head.syntax, head.offset, head.line)
    return head, (_without_footer(file, r, head, options) if r.last else r for r in below)


def read_csv(
    file: str, blocks: Iterable[bytes], options: ReadOptions, *, tabs: bool
) -> Iterator[Chunk]:
    if opened := open_csv(file, blocks, options, tabs=tabs):
        head, below = opened
        for some in below:
            yield parse(file, some, head, options)


def parse(file: str, some: Records, head: Head, options: ReadOptions) -> Chunk:
    separator, text = head.syntax.separator, some.text()
    spelling = Spelling(semicolons=separator == ";")
    if not len(text):
        empty = [pa.nulls(0, pa.string())] * len(head.names)
        return Chunk(pa.Table.from_arrays(empty, head.names), some.lines, spelling)
    if head.syntax.spaced:
        padding = rb'("(?:[^"]++|"")*+")| *(%s) *' % re.escape(separator.encode())
        text = re.sub(padding, rb"\1\2", text)
    refused: list[Any] = []

    def refuse(row: Any) -> str:
        refused.append(row)
        return "error"

    try:
        table = csv.read_csv(
            pa.BufferReader(text),
            # One block, so that the parser cuts no value in two.
            csv.ReadOptions(use_threads=False, block_size=len(text) + 16, column_names=head.names),
            csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=not _ends_line(text),
                invalid_row_handler=refuse,
            ),
            csv.ConvertOptions(
                column_types=dict.fromkeys(head.names, pa.string()),
                null_values=["", *options.null_values],
                strings_can_be_null=True,
                quoted_strings_can_be_null=head.all_quoted,
                check_utf8=not some.data.isascii(),
            ),
        )
    except (pa.ArrowInvalid, UnicodeError) as error:
        raise _explain(file, some, refused, options, error) from None
    return Chunk(table, some.lines, spelling)


def _ends_line(text: bytes | memoryview) -> bool:
    return text[-1] in b"\r\n"


def _explain(
    file: str, some: Records, refused: list[Any], options: ReadOptions, error: Exception
) -> BadFileError:
    try:
        some.data[some.starts[0] : some.stops[-1]].decode()
    except UnicodeError as cause:
        return undecodable(file, int(some.lines[0]), cause, options)
    if not refused:
        return bad_file(file, int(some.lines[0]), f"it cannot be read from here on: {error}")
    row = refused[0]
    more = row.actual_columns > row.expected_columns
    advice = "Put quotes around a value that has the separator in it"
    if more and row.number == 1:
        advice += ", or set `header_offset` if a title stands above the header, or `separator`"
    elif not more:
        at_end = some.last and row.number > len(some.lines) - 3
        advice = "Complete the row" + ", or set `footer_rows` if it is a closing note" * at_end
    return bad_file(
        file,
        int(some.lines[row.number - 1]),
        f"it has {row.actual_columns} fields, and the header has {row.expected_columns}. {advice}.",
    )


def _without_footer(file: str, some: Records, head: Head, options: ReadOptions) -> Records:
    def rows(start: int, stop: int | None) -> list[list[str]]:
        text = bytes(some.text(start, stop)).decode(errors="replace")
        return split_rows(text, head.syntax.separator)

    footer = options.footer_rows
    if footer is None and (last := rows(-1, None)) and grid.may_be_totals(last[0]):
        above = rows(0, -1) if some.offset == head.offset else None
        footer = int(grid.is_totals(file, int(some.lines[-1]), last[0], above))
    if not footer:
        return some
    starts, stops, lines = (array[:-footer] for array in (some.starts, some.stops, some.lines))
    return replace(some, starts=starts, stops=stops, lines=lines)
