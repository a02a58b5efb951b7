"""Cut CSV bytes into whole records, as one sequential read would.

A quote opens a value only at the start of a field, so the quote in 5" is a plain character.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from numpy.typing import NDArray

from seg_assets.sources.files.options import MAX_RECORD_BYTES, bad_file

Positions = NDArray[np.int64]

_LF, _CR, _QUOTE, _SPACE = b'\n\r" '
_OTHER_BLANKS = np.isin(np.arange(256), list(b"\t\x1a\xef"))  # a tab, DOS's end mark, a BOM


@dataclass(frozen=True)
class Syntax:
    separator: str
    spaced: bool = False
    """Spaces pad the fields, as in `a, b`."""
    header: bytes = b""
    """A record like this is the header again, where files were joined."""
    quotes: bool = True


@dataclass(frozen=True)
class Records:
    """Whole records, less the blank ones."""

    data: bytes
    offset: int
    starts: Positions
    stops: Positions
    lines: Positions | range
    last: bool

    def text(self, start: int = 0, stop: int | None = None) -> bytes | memoryview:
        starts, stops = self.starts[start:stop], self.stops[start:stop]
        if not len(starts):
            return b""
        view = memoryview(self.data)
        if not (gaps := np.flatnonzero(starts[1:] != stops[:-1])).size:
            return view[starts[0] : stops[-1]]
        runs = zip(
            starts[np.r_[0, gaps + 1]].tolist(), stops[np.r_[gaps, -1]].tolist(), strict=True
        )
        return b"".join(view[first:end] for first, end in runs)

    def first(self, count: int) -> "Records":
        starts, stops = self.starts[:count], self.stops[:count]
        return replace(self, starts=starts, stops=stops, lines=self.lines[:count])


def records(
    file: str, blocks: Iterable[bytes], syntax: Syntax, offset: int, line: int
) -> Iterator[Records]:
    """`offset` and `line` say where the first block starts in the file."""
    rest = b""
    for block, last in _with_last(blocks):
        data = rest + block if rest else block
        stops, breaks, open_quote = _ends(file, data, syntax, line)
        end = int(stops[-1]) if len(stops) else 0
        too_long = max(len(data) - end, int(np.diff(stops, prepend=0).max(initial=0)))
        if (last and open_quote is not None) or too_long > MAX_RECORD_BYTES:
            at = int(np.r_[0, stops][np.diff(np.r_[0, stops, len(data)]).argmax()])
            problem = f"a record is longer than {MAX_RECORD_BYTES >> 20} MB"
            if too_long <= MAX_RECORD_BYTES and open_quote is not None:
                at, problem = open_quote, "the file ends inside a quoted value"
            raise bad_file(
                file,
                line + int(np.searchsorted(breaks, at)),
                f"{problem}. Look for a quote that is not closed, or a file that was cut short. "
                "If the file never quotes values, set `quotes: false`.",
            )
        if last and end < len(data):
            stops, end = np.append(stops, len(data)), len(data)
        starts = np.r_[0, stops][:-1]
        plain = len(breaks) <= len(stops) and not last
        lines = line + (np.arange(len(starts)) if plain else np.searchsorted(breaks, starts))
        if blank := _blank(data, starts, stops, syntax):
            starts, stops, lines = (np.delete(array, blank) for array in (starts, stops, lines))
        yield Records(data, offset, starts, stops, lines, last)
        rest, offset, line = data[end:], offset + end, line + int(np.searchsorted(breaks, end))


def one_a_line(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Whole records, where it is known that each line is one."""
    rest = b""
    for block in blocks:
        # A CR at the very end may be half of a line break.
        if end := block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1:
            yield b"".join((rest, memoryview(block)[:end]))
            rest = b""
        rest += block[end:]
    if rest:
        yield rest


def unpadded(text: bytes, separator: str) -> bytes:
    """Without the spaces around each field."""
    mark = re.escape(separator.encode())
    leading = rb'(?<![^%s\r\n]) *+("(?:[^"]++|"")*+")?' % mark
    return re.sub(leading + rb"|(?<! ) ++(?![^%s\r\n])" % mark, rb"\1", text)


def _with_last(blocks: Iterable[bytes]) -> Iterator[tuple[bytes, bool]]:
    held = b""
    for block in filter(None, blocks):
        if held:
            yield held, False
        held = block
    yield held, True


def _ends(
    file: str, data: bytes, syntax: Syntax, line: int
) -> tuple[Positions, Positions, int | None]:
    """Where records end, where lines break, and where a quote is left open."""
    array = np.frombuffer(data, np.uint8)
    breaks = np.flatnonzero(array == _LF)
    if b"\r" in data:
        returns = np.flatnonzero(array[:-1] == _CR)
        if (alone := returns[array[returns + 1] != _LF]).size:
            breaks = np.sort(np.r_[breaks, alone])
    if not syntax.quotes or b'"' not in data:
        return breaks + 1, breaks, None
    borders = _borders(syntax.separator, syntax.spaced)
    quotes = np.flatnonzero(array == _QUOTE)
    opening = quotes[2 * int(quotes[0] == 0) :: 2]
    if syntax.spaced or not borders[array[opening - 1]].all():
        spans = (found.span(1) for found in _quoted(syntax.separator, syntax.spaced).finditer(data))
        edges = [
            edge
            for first, stop in spans
            for edge in ((first, stop) if stop < len(data) else (first,))
        ]
        quotes = np.array(edges, np.int64)
    closing = quotes[1::2]
    closing = closing[: len(closing) - int(bool(len(closing)) and closing[-1] == len(data) - 1)]
    if not (fine := borders[array[closing + 1]]).all():
        at = int(quotes[2 * fine.argmin()])
        raise bad_file(
            file,
            line + int(np.searchsorted(breaks, at)),
            "a quoted value has text after its closing quote. Close the quote, or write a quote "
            'inside a value as "". If the file never quotes values, set `quotes: false`.',
        )
    outside = quotes.searchsorted(breaks) & 1 == 0
    return breaks[outside] + 1, breaks, int(quotes[-1]) if len(quotes) % 2 else None


def _blank(data: bytes, starts: Positions, stops: Positions, syntax: Syntax) -> list[int]:
    array = np.frombuffer(data, np.uint8)
    first = array[starts]
    suspect = _borders(syntax.separator, True)[first] | _OTHER_BLANKS[first]
    # One that starts with a quote is blank only if that value is empty.
    suspect &= (first != _QUOTE) | (array[np.minimum(starts + 1, len(data) - 1)] == _QUOTE)
    if header := syntax.header:
        suspect |= (first == header[0]) & (np.abs(stops - starts - len(header) - 1) <= 1)
    blank = _nothing(syntax.separator, header).fullmatch
    places = np.flatnonzero(suspect)
    ends = zip(places.tolist(), starts[places].tolist(), stops[places].tolist(), strict=True)
    return [at for at, start, stop in ends if blank(data, start, stop)]


@cache
def _borders(separator: str, spaced: bool) -> NDArray[np.bool_]:
    """By byte, whether it may stand beside a quote that opens or closes a value."""
    table = np.zeros(256, np.bool_)
    table[[_LF, _CR, _QUOTE, ord(separator), *[_SPACE] * spaced]] = True
    return table


@cache
def _quoted(separator: str, spaced: bool) -> re.Pattern[bytes]:
    """Group 1 runs from an opening quote to just before the closing one, or to the end."""
    start = rb"(?<![^%s\r\n])" % re.escape(separator.encode())
    return re.compile(start + b" *" * spaced + rb'("(?:[^"]++|"")*+)"?')


@cache
def _nothing(separator: str, header: bytes) -> re.Pattern[bytes]:
    mark = re.escape(separator.encode())
    again = b"|(?:\xef\xbb\xbf)?" + re.escape(header) + rb"[\r\n]*" if header else b""
    return re.compile(rb'[\s\x1a%s]*|(?:(?:"")?%s)+(?:"")?\s*' % (mark, mark) + again)
