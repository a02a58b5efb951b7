"""Cut CSV bytes into whole records, as one sequential read would.

A quote opens a value only at the start of a field, so the quote in 5" is a plain character.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from seg_assets.sources.files.options import MAX_RECORD_BYTES, BadFileError, bad_file

Positions = NDArray[np.int64]

_LF, _CR, _QUOTE, _SPACE = b'\n\r" '
_OTHER_BLANKS = np.isin(np.arange(256), list(b"\t\x1a\xef"))  # a tab, DOS's end mark, a BOM


@dataclass(frozen=True)
class Syntax:
    """How a CSV file writes its records, and which of its lines are not data."""

    separator: str
    spaced: bool = False
    """Spaces pad the fields, as in `a, b`."""
    header: tuple[str, ...] = ()
    """A record of these fields is the header again, where files were joined."""
    quotes: bool = True
    backslashes: bool = False
    """A backslash escapes a quote or a backslash."""
    rules: tuple[bytes, ...] = ()
    """The lines of dashes of a printed table, which are not records."""
    framed: bool = False
    """Each record stands between bars, so a line with none is a page's title or the like."""
    skipped: tuple[tuple[int, str], ...] = ()
    """A record is left out if its field at one of these positions matches that pattern."""


@dataclass(frozen=True)
class Records:
    """A batch of whole records in a block of bytes, without the lines that are not data."""

    data: bytes
    offset: int
    """Where `data` starts in the file."""
    starts: Positions
    stops: Positions
    lines: Positions | range
    last: bool
    """Whether the file ends with this batch."""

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
    """Cut blocks into batches of records. The first block starts at `offset` and `line`."""
    rest = b""
    for block, last in _with_last(blocks):
        data = rest + block if rest else block
        stops, breaks, open_quote = _record_ends(file, data, syntax, line)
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
                + _quote_advice(data, syntax),
            )
        if last and end < len(data):
            stops, end = np.append(stops, len(data)), len(data)
        starts = np.r_[0, stops][:-1]
        plain = len(breaks) <= len(stops) and not last
        lines = line + (np.arange(len(starts)) if plain else np.searchsorted(breaks, starts))
        if (drop := _is_not_data(data, starts, stops, syntax)).any():
            starts, stops, lines = (array[~drop] for array in (starts, stops, lines))
        yield Records(data, offset, starts, stops, lines, last)
        rest, offset, line = data[end:], offset + end, line + int(np.searchsorted(breaks, end))


def one_a_line(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Cut blocks at line breaks, for a file in which each line is one record."""
    rest = b""
    for block in blocks:
        # A CR at the very end may be half of a line break.
        if end := block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1:
            yield b"".join((rest, memoryview(block)[:end]))
            rest = b""
        rest += block[end:]
    if rest:
        yield rest


def unpadded(text: bytes, syntax: Syntax) -> bytes:
    """Remove the spaces around each field."""
    mark = re.escape(syntax.separator.encode())
    value = rb'"(?:[^"\\]++|\\.|"")*+"' if syntax.backslashes else rb'"(?:[^"]++|"")*+"'
    leading = rb"(?<![^%s\r\n]) *+(%s)?" % (mark, value if syntax.quotes else b"")
    return re.sub(leading + rb"|(?<! ) ++(?![^%s\r\n])" % mark, rb"\1", text)


def needs_backslashes(data: bytes, syntax: Syntax, *, whole: bool) -> bool:
    """Whether the quotes in these records pair up only if a backslash escapes a quote.

    Writers differ on what two backslashes mean, so a file that has them needs the setting.
    """

    def pair_up(syntax: Syntax) -> bool:
        try:
            return _record_ends("", data, syntax, 0)[2] is None or not whole
        except BadFileError:
            return False

    if b"\\" not in data or b'\\"' not in data or b"\\\\" in data:
        return False
    return not pair_up(syntax) and pair_up(replace(syntax, backslashes=True))


def _quote_advice(data: bytes, syntax: Syntax) -> str:
    if b'\\"' in data and not syntax.backslashes:
        return 'If the file writes a quote inside a value as \\", set `backslash_escapes: true`.'
    return "If the file never quotes values, set `quotes: false`."


def _with_last(blocks: Iterable[bytes]) -> Iterator[tuple[bytes, bool]]:
    held = b""
    for block in filter(None, blocks):
        if held:
            yield held, False
        held = block
    yield held, True


def _record_ends(
    file: str, data: bytes, syntax: Syntax, line: int
) -> tuple[Positions, Positions, int | None]:
    """Where records end, where lines break, and where a quote is left open."""
    if syntax.backslashes:
        data = data.replace(b"\\\\", b"__").replace(b'\\"', b"__")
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
        spans = (match.span(1) for match in _quoted(syntax.separator, syntax.spaced).finditer(data))
        edges = [
            edge
            for first, stop in spans
            for edge in ((first, stop) if stop < len(data) else (first,))
        ]
        quotes = np.array(edges, np.int64)
    closing = quotes[1::2]
    if len(closing) and closing[-1] == len(data) - 1:  # no byte follows it yet
        closing = closing[:-1]
    if not (is_closed := borders[array[closing + 1]]).all():
        at = int(quotes[2 * is_closed.argmin()])
        raise bad_file(
            file,
            line + int(np.searchsorted(breaks, at)),
            "a quoted value has text after its closing quote. Close the quote, or write a quote "
            f'inside a value as "". {_quote_advice(data, syntax)}',
        )
    outside = quotes.searchsorted(breaks) & 1 == 0
    return breaks[outside] + 1, breaks, int(quotes[-1]) if len(quotes) % 2 else None


def _is_not_data(
    data: bytes, starts: Positions, stops: Positions, syntax: Syntax
) -> NDArray[np.bool_]:
    """Which records are blank, the header again, part of a frame, or to be skipped."""
    array = np.frombuffer(data, np.uint8)
    first, second = array[starts], array.take(starts + 1, mode="clip")
    drop: NDArray[np.bool_] = (first == _LF) | (first == _CR)
    if syntax.rules or syntax.skipped:
        offsets = pa.py_buffer(np.r_[0, stops])
        texts = pa.Array.from_buffers(
            pa.large_binary(), len(stops), [None, offsets, pa.py_buffer(data)]
        )
        drop |= np.asarray(pc.match_substring_regex(texts, _skipped_lines_pattern(syntax)))
    quoted = first == _QUOTE
    suspect = _borders(syntax.separator, True)[first] | _OTHER_BLANKS[first]
    # One that starts with a quote is blank only if that value is empty.
    suspect &= ~quoted | (second == _QUOTE)
    if heading := "".join(syntax.header[:1]).encode().partition(b'"')[0]:
        alike = np.flatnonzero((first == heading[0]) | (quoted & (second == heading[0])))
        for at, byte in enumerate(heading[1:], 1):
            alike = alike[array.take(starts[alike] + quoted[alike] + at, mode="clip") == byte]
        after = array.take(starts[alike] + quoted[alike] + len(heading), mode="clip")
        alike = alike[_borders(syntax.separator, True)[after]]
        # Quotes and padding aside, it is as long as the header.
        excess = stops[alike] - starts[alike] - len(syntax.separator.join(syntax.header).encode())
        fits = (excess >= 0) & (syntax.spaced | (excess <= 3 * len(syntax.header) + 2))
        suspect[alike[fits]] = True
    blank = _blank_or_header(syntax.separator, syntax.header).fullmatch
    places = np.flatnonzero(suspect & ~drop)
    ends = zip(places.tolist(), starts[places].tolist(), stops[places].tolist(), strict=True)
    drop[[at for at, start, stop in ends if blank(data, start, stop)]] = True
    return drop


@cache
def _skipped_lines_pattern(syntax: Syntax) -> str:
    """A regular expression, over bytes, for the rules and the records to be skipped."""

    def literal(text: bytes) -> str:
        return "".join(rf"\x{byte:02x}" for byte in text)

    mark = literal(syntax.separator.encode())
    inside = r'(?:[^"\\]|\\.|"")*' if syntax.backslashes else '(?:[^"]|"")*'
    bare = rf"[^{mark}\r\n]*"
    field = rf' *(?:"{inside}" *|[^{mark}" ]{bare})?' if syntax.quotes else bare
    choices = [rf"\s*{literal(rule)}\s*$" for rule in syntax.rules]
    if syntax.rules:  # another page may have other widths
        choices.append(rf"[-+{mark}]*---[-+{mark}]*\s*$")
    if syntax.framed:
        choices.append(rf"[^{mark}]*$")
    for position, pattern in syntax.skipped:
        parts = pattern.encode().split(b"*")
        value = bare.join(map(literal, parts))
        if syntax.quotes:
            value += '|"' + inside.join(literal(part.replace(b'"', b'""')) for part in parts) + '"'
        choices.append(rf"{f'{field}{mark}' * position} *(?:{value}) *(?:{mark}|[\r\n]*$)")
    return f"^(?:{'|'.join(choices)})"


@cache
def _borders(separator: str, spaced: bool) -> NDArray[np.bool_]:
    """A table of the bytes that may stand beside a quote that opens or closes a value."""
    table = np.zeros(256, np.bool_)
    table[[_LF, _CR, _QUOTE, ord(separator)]] = True
    if spaced:
        table[_SPACE] = True
    return table


@cache
def _quoted(separator: str, spaced: bool) -> re.Pattern[bytes]:
    """A pattern whose group 1 runs from an opening quote up to the closing one, or to the end."""
    start = rb"(?<![^%s\r\n])" % re.escape(separator.encode())
    padding = b" *" if spaced else b""
    return re.compile(start + padding + rb'("(?:[^"]++|"")*+)"?')


@cache
def _blank_or_header(separator: str, header: tuple[str, ...]) -> re.Pattern[bytes]:
    """A pattern for a record that has no values, or that repeats the header."""
    mark = re.escape(separator.encode())
    pad = b"" if separator == " " else b" *+"
    names = (re.escape(name.encode()).replace(b'"', b'""?') for name in header)
    fields = mark.join(rb'%s(?:" *+%s *+"|%s)%s' % (pad, name, name, pad) for name in names)
    repeated_header = b"|(?:\xef\xbb\xbf)?%s%s?[\r\n]*" % (fields, mark) if header else b""
    return re.compile(rb'[\s\x1a%s]*|(?:(?:"")?%s)+(?:"")?\s*' % (mark, mark) + repeated_header)
