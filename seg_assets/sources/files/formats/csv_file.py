"""CSV and TSV as chunks of text columns."""

from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from seg_assets.sources.files.formats import grid
from seg_assets.sources.files.formats.chunk import Chunk, Spelling
from seg_assets.sources.files.formats.csv_head import Head, read_head, split_rows
from seg_assets.sources.files.formats.records import Records, records, unpadded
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
    return head, _without_footer(file, below, head, options)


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
        text = unpadded(bytes(text), separator)
    if text[:3] == BOM_UTF8:
        text = BOM_UTF8 + text  # the parser drops one, wherever in the file it starts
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
                quote_char=head.syntax.quotes and '"',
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
    if options.null_values and not head.all_quoted and b'"' in some.data:
        words = pa.array(options.null_values)
        columns = [pc.if_else(pc.is_in(c, words), None, c) for c in table.columns]
        table = pa.Table.from_arrays(columns, head.names)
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
    fields = "1 field" if row.actual_columns == 1 else f"{row.actual_columns} fields"
    return bad_file(
        file,
        int(some.lines[row.number - 1]),
        f"it has {fields}, and the header has {row.expected_columns}. {advice}.",
    )


def _without_footer(
    file: str, below: Iterable[Records], head: Head, options: ReadOptions
) -> Iterator[Records]:
    """Records are held back until enough follow them, since blank rows may fill whole blocks."""
    footer = options.footer_rows
    held: list[Records] = []
    whole = True
    for some in below:
        if len(some.starts) or not held:
            held.append(some)
        while len(held) > 1 and _count(held[1:]) >= max(footer or 0, 1):
            whole = whole and not len(held[0].starts)
            yield held.pop(0)
    if footer is None:
        footer = int(_ends_in_totals(file, held[-1], head.syntax.separator, whole=whole))
    left = max(_count(held) - footer, 0)
    for some in held:
        yield some.first(left)
        left = max(left - len(some.starts), 0)


def _count(several: list[Records]) -> int:
    return sum(len(some.starts) for some in several)


def _ends_in_totals(file: str, some: Records, separator: str, *, whole: bool) -> bool:
    def rows(start: int, stop: int | None) -> list[list[str]]:
        return split_rows(bytes(some.text(start, stop)).decode(errors="replace"), separator)

    if not (last := rows(-1, None)):
        return False
    line = int(some.lines[-1])
    if len(some.starts) > 1 and len(last[0]) > 1:
        apart = bool(some.starts[-1] > some.stops[-2])
        grid.check_note(file, line, last[0], rows(-grid.SAMPLE_ROWS, -1), apart=apart)
    return grid.may_be_totals(last[0]) and grid.is_totals(
        file, line, last[0], rows(0, -1) if whole else None
    )
