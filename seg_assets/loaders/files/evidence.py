"""What a file's values show of its columns, and the one reading of them that this allows.

Where two readings give different values and neither the file nor the table's other files
decide, it is refused.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seg_assets.loaders.files.key_styles import styles_of
from seg_assets.schema.dates import DOTTED, SHORT_YEAR
from seg_assets.schema.notation import (
    DATE_ORDERS,
    DECIMAL_MARKS,
    THOUSANDS_PLACES,
    all_match,
    cleaned,
    has_codes,
    plain_numbers,
    respell,
    shape_of,
)
from seg_assets.schema.shapes import EMPTY, NULL_WORDS, TEXT, Shape, shape_of_array
from seg_assets.sources.files.formats.chunk import UNNAMED, Chunk, column_key
from seg_assets.sources.files.options import BadFileError, ReadOptions, bad_file, shown
from seg_assets.sql.convert import types_setting

Place = tuple[int, str]
"""A line, and the value on it."""

_SHORT = "short year"


class AmbiguousError(BadFileError):
    """A value has two readings, between which another file of the table might decide."""


@dataclass(frozen=True)
class Seen:
    """What one column of a file has shown so far."""

    name: str
    base: Shape = EMPTY
    """Its shape while no way applies: it has no value yet, or its format has types."""
    ways: Mapping[str, Shape] | None = None
    """The ways in which every value so far makes sense."""
    doubt: Place | None = None
    """A value that two of them read differently."""
    may_be_point: bool = True
    """Nothing but a European file would read its doubtful values in another way."""
    dotted: bool = False
    """It has dates such as 14.03.2024, so the file may well be European."""
    given_mark: bool = False
    """Its decimal mark comes from a setting or from the format, and proves nothing of others."""

    def __or__(self, later: "Seen") -> "Seen":
        ways = later.ways if self.ways is None else self.ways
        if self.ways is not None and later.ways is not None:
            both = {way: self.ways[way] | later.ways[way] for way in self.ways if way in later.ways}
            ways = {way: shape for way, shape in both.items() if not shape.is_text}
        return Seen(
            self.name,
            self.base | later.base,
            ways,
            self.doubt or later.doubt,
            self.may_be_point and later.may_be_point,
            self.dotted or later.dotted,
            self.given_mark or later.given_mark,
        )


Evidence = dict[str, Seen]
"""By column key."""


@dataclass(frozen=True)
class Reading:
    """A file's columns, by key."""

    names: Mapping[str, str] = field(default_factory=dict)
    shapes: Mapping[str, Shape] = field(default_factory=dict)
    ways: Mapping[str, str] = field(default_factory=dict)
    whole: bool = False
    """It rests on every row of the file, and not on the first ones."""
    assumes_point: bool = False
    """It takes 1.234 for a fraction, though nothing proves that."""
    borrows: bool = False
    """It follows the table's other files where this one leaves a doubt."""


def joined(pieces: Iterable[Evidence]) -> Evidence:
    evidence: Evidence = {}
    for piece in pieces:
        evidence |= {key: evidence[key] | s if key in evidence else s for key, s in piece.items()}
    return evidence


def survey(chunks: Iterable[Chunk], options: ReadOptions, keys: Collection[str] = ()) -> Evidence:
    """Gather the evidence of some rows. `keys` are the columns of the primary key."""
    evidence: Evidence = {}
    for chunk in chunks:
        found = {}
        for name, column in zip(chunk.table.column_names, chunk.table.columns, strict=True):
            if not (name.startswith(UNNAMED) and column.null_count == len(column)):
                key = column_key(name)
                alive = evidence[key].ways if key in evidence else None
                array = column.combine_chunks()
                seen = _look(name, array, chunk, options, alive)
                found[key] = _in_context(seen, array, chunk, options, is_key=key in keys)
        evidence = joined((evidence, found))
    return evidence


def proved(evidence: Evidence, as_text: Collection[str]) -> set[str]:
    """The decimal marks, and the orders of day and month, that alone fit some column of a file."""
    return {
        way
        for key, seen in evidence.items()
        if key not in as_text and len(seen.ways or ()) == 1
        for way in seen.ways or ()
        if way in DATE_ORDERS or (way in DECIMAL_MARKS and not seen.given_mark)
    }


def decide(
    file: str,
    evidence: Evidence,
    as_text: Collection[str],
    *,
    whole: bool,
    notation: Collection[str] = (),
    fractions: Collection[str] = (),
) -> Reading:
    """Choose how to read each column, except those that are `as_text` anyway.

    A doubt is settled by the file's other columns, and else by the `notation` that the table's
    files have proved. `fractions` are the columns that are published with three places or more.
    """
    evidence = evidence | {k: replace(evidence[k], ways={}) for k in as_text if k in evidence}
    sure = {
        way for seen in evidence.values() if len(seen.ways or ()) == 1 for way in seen.ways or ()
    }
    dotted = any(seen.dotted and seen.ways for seen in evidence.values())
    shapes, ways = {}, {}
    assumes_point = borrows = False
    for key, seen in evidence.items():
        shapes[key] = seen.base if seen.ways is None else TEXT
        if not seen.ways:
            continue
        line, value = seen.doubt or (0, "")
        if _SHORT in seen.ways:
            raise bad_file(
                file,
                line,
                f"{seen.name} holds {shown(value)}, a date with a short year. Set the source's "
                f"`date_format`, such as DD/MM/YY, or {types_setting(seen.name, 'text')}.",
            )
        choices = [way for way in seen.ways if way not in DECIMAL_MARKS] or list(seen.ways)
        certain = len(seen.ways) == 1
        if len(choices) > 1 and seen.doubt:
            by_file = [way for way in choices if way in sure]
            by_table = [way for way in choices if way in notation]
            customary = "." in choices and seen.may_be_point and (key in fractions or not dotted)
            if certain := len(by_file) == 1:
                choices = by_file
            elif len(by_table) == 1:
                choices, borrows = by_table, True
            elif customary and not by_table:
                choices, assumes_point = ["."], True
            else:
                raise _ambiguous(file, seen)
        shapes[key] = seen.ways[choices[0]] | seen.base
        # Short of proof, the first rows cannot choose for the rest.
        if whole or certain:
            ways[key] = choices[0]
    names = {key: seen.name.removeprefix(UNNAMED) for key, seen in evidence.items()}
    return Reading(names, shapes, ways, whole, assumes_point, borrows)


def _ambiguous(file: str, seen: Seen) -> AmbiguousError:
    line, value = seen.doubt or (0, "")
    if "." in (seen.ways or ()):
        what = "whether that has a decimal mark or a thousands separator"
        setting = '`decimal` to "." or ","'
    else:
        what, setting = "day and month apart", "`date_format`, as DD/MM/YYYY"
    problem = f"{seen.name} holds {shown(value)}, and nothing in the file tells {what}."
    return AmbiguousError(str(bad_file(file, line, f"{problem} Set the source's {setting}.")))


def ways_for(name: str, chunk: Chunk, options: ReadOptions) -> list[str]:
    mark = "." if name in chunk.spelling.pointed else options.decimal
    marks = () if name in chunk.textual else (mark,) if mark else DECIMAL_MARKS
    return [*((options.date_format,) if options.date_format else DATE_ORDERS), *marks]


def _in_context(
    seen: Seen, column: pa.Array, chunk: Chunk, options: ReadOptions, *, is_key: bool
) -> Seen:
    """Add what the settings and the format say of a column."""
    if not seen.ways:
        return seen
    ways = dict(seen.ways)
    for way, shape in seen.ways.items():
        if seen.name in chunk.spelling.labels:
            ways[way] = replace(shape, codes=True, quantities=False)
        if is_key:
            styles = styles_of(cleaned(column), way)
            ways[way] = replace(ways[way], styles=styles, fixed_point=True)
    given_mark = bool(options.decimal) or seen.name in chunk.spelling.pointed
    return replace(seen, ways=ways, given_mark=given_mark)


def _look(
    name: str, column: pa.Array, chunk: Chunk, options: ReadOptions, alive: Iterable[str] | None
) -> Seen:
    if chunk.spelling.is_typed(name):
        return Seen(name, shape_of_array(column))
    if alive == {}:
        return Seen(name, ways={})
    if column.null_count:
        column, chunk = _only(column.is_valid(), column, chunk)
    ways = [way for way in ways_for(name, chunk, options) if alive is None or way in alive]
    if not options.date_format and (seen := _look_quickly(name, column, chunk, options, ways)):
        return seen
    return _look_closely(name, column, chunk, options, ways)


def _look_quickly(
    name: str, values: pa.Array, chunk: Chunk, options: ReadOptions, ways: Sequence[str]
) -> Seen | None:
    """For numbers that are nearly all written plainly, and in no doubt."""
    if "." not in ways or not len(values) or not plain_numbers(values[:1]).true_count:
        return None
    is_plain = plain_numbers(values)
    shape = shape_of(values.filter(is_plain), ".")
    if shape.is_text or (shape.scale == THOUSANDS_PLACES and "," in ways):
        return None
    marks = ["."] if shape.scale else [way for way in ways if way in DECIMAL_MARKS]
    seen = Seen(name, ways=dict.fromkeys(marks, shape))
    if not is_plain.false_count:
        return seen
    return seen | _look_closely(name, *_only(pc.invert(is_plain), values, chunk), options, marks)


def _only(wanted: pa.Array, column: pa.Array, chunk: Chunk) -> tuple[pa.Array, Chunk]:
    """Those values, and the chunk with their lines."""
    places, lines = pc.indices_nonzero(wanted), chunk.lines
    at = places.to_numpy().astype(np.int64)
    lines = at + lines.start if isinstance(lines, range) else lines[at]
    return column.take(places), replace(chunk, lines=lines)


def _look_closely(
    name: str, column: pa.Array, chunk: Chunk, options: ReadOptions, possible: Sequence[str]
) -> Seen:
    values = cleaned(column)
    if values.null_count == len(values):
        return Seen(name, EMPTY if column.null_count == len(column) else NULL_WORDS)
    plain: dict[str, pa.Array] = {}
    ways: dict[str, Shape] = {}
    for way in possible:
        is_iso = way in DATE_ORDERS and any(plain.get(order) is values for order in DATE_ORDERS)
        if (spelled := values if is_iso else respell(values, way)) is not None:
            twin = next(
                (other for other in plain if _same(plain[other], other, spelled, way)), None
            )
            shape = ways[twin] if twin else shape_of(spelled, way)
            if not shape.is_text:
                plain[way], ways[way] = spelled, shape
    if not ways and not options.date_format and all_match(values, SHORT_YEAR):
        at = pc.index(values.is_valid(), True).as_py()
        return Seen(name, ways={_SHORT: Shape("date")}, doubt=_place(chunk, values, at))
    numbers = [way for way in ways if way in DECIMAL_MARKS]
    if numbers and name not in chunk.spelling.pointed and has_codes(values):
        ways |= {way: replace(ways[way], codes=True) for way in numbers}
    dotted = len(ways) > len(numbers) and pc.match_substring_regex(values, DOTTED).true_count > 0
    for first, second in (DECIMAL_MARKS, DATE_ORDERS):
        if first in plain and second in plain:
            differs = pc.not_equal(plain[first], plain[second])
            if (at := pc.index(differs, True).as_py()) >= 0:
                point = not chunk.spelling.semicolons and all_match(values, "^[^,]*$")
                return Seen(name, EMPTY, ways, _place(chunk, values, at), point, dotted)
    return Seen(name, ways=ways, dotted=dotted)


def _same(one: pa.Array, way: str, other: pa.Array, other_way: str) -> bool:
    return (way in DECIMAL_MARKS) == (other_way in DECIMAL_MARKS) and bool(one.equals(other))


def _place(chunk: Chunk, values: pa.Array, at: int) -> Place:
    return int(chunk.lines[at]), values[at].as_py()
