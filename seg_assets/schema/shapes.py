"""What a column's values need of its type.

Shapes join in any order to the same result, so a type depends on the data alone, and not on how
it was cut into files and chunks.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from seg_assets.sql.types import DIGITS_IN_64_BITS, INSTANT, MAX_PRECISION, TIMESTAMP

Kind = Literal[
    "empty",  # only NULLs
    "marks",  # only words such as NA, which are NULL unless the column is text
    "boolean",
    "number",
    "date",
    "timestamp",
    "instant",
    "binary",
    "text",
]

_TYPES: dict[Kind, pa.DataType] = {
    "boolean": pa.bool_(),
    "date": pa.date32(),
    "timestamp": TIMESTAMP,
    "instant": INSTANT,
    "binary": pa.binary(),
}
_KINDS = {arrow: kind for kind, arrow in _TYPES.items()}

PLACES_OF_AMOUNTS = 6
"""Numbers with more decimal places are taken for floats: as decimals, their products overflow."""


@dataclass(frozen=True)
class Shape:
    kind: Kind = "empty"
    whole: int = 0
    """Digits before the point."""
    scale: int = 0
    wide: bool = False
    """Some integer is beyond 64 bits."""
    doubles: bool = True
    """A double holds each number, so that it is written again as it was."""
    floats: bool = False
    """Some number is a float by its format, or is infinite."""
    native: pa.DataType | None = None
    """The type that all files gave it, if they have types."""
    fixed_point: bool = False
    """Its numbers are known not to be saved from floats, however many places they have."""
    codes: bool = False
    """Some number may as well be a code, as 12E3 and +49 may."""
    quantities: bool = False
    """Some number is negative or has a fraction, which speaks against codes."""
    styles: frozenset[str] | None = None
    """Of a primary key in text files, the `key_styles` that all its values share."""

    @property
    def type(self) -> pa.DataType:
        if self.native is not None:
            return self.native
        if self.kind != "number":
            return _TYPES.get(self.kind, pa.string())
        digits = self.whole + self.scale
        if self.floats or digits > MAX_PRECISION:
            return pa.float64() if self.doubles else pa.string()
        if self.scale > PLACES_OF_AMOUNTS and self.doubles and not self.fixed_point:
            return pa.float64()
        if not (self.scale or self.wide):
            return pa.int64()
        narrow = digits <= DIGITS_IN_64_BITS
        return pa.decimal128(DIGITS_IN_64_BITS if narrow else MAX_PRECISION, self.scale)

    @property
    def is_open(self) -> bool:
        """No value has decided its type yet."""
        return self.kind in ("empty", "marks")

    @property
    def is_text(self) -> bool:
        return not self.is_open and self.type == pa.string()

    def __or__(self, other: "Shape") -> "Shape":
        if self.is_open or other.is_open:
            return other if self.kind == "empty" or not other.is_open else self
        styles = other.styles if self.styles is None else self.styles
        if styles is not None and other.styles is not None:
            styles &= other.styles
        if self.kind != other.kind:
            are_times = {self.kind, other.kind} == {"date", "timestamp"}
            return Shape("timestamp", styles=styles) if are_times else TEXT
        return Shape(
            self.kind,
            max(self.whole, other.whole),
            max(self.scale, other.scale),
            self.wide or other.wide,
            self.doubles and other.doubles,
            self.floats or other.floats,
            self.native if self.native == other.native else None,
            self.fixed_point or other.fixed_point,
            self.codes or other.codes,
            self.quantities or other.quantities,
            styles,
        )


EMPTY, MARKS, TEXT = Shape(), Shape("marks"), Shape("text")


def shape_of_type(kind: pa.DataType, whole: int | None = None) -> Shape:
    """Of any values of this type or, if that is known, of those with up to `whole` digits."""
    if pa.types.is_floating(kind):
        return Shape("number", floats=True, native=kind)
    if pa.types.is_integer(kind) or pa.types.is_decimal(kind):
        decimal = pa.types.is_decimal(kind)
        scale = kind.scale if decimal else 0
        if whole is None:
            whole = kind.precision - scale if decimal else len(str(2 ** (kind.bit_width - 1)))
        wide = decimal and not scale and whole > DIGITS_IN_64_BITS
        doubles, fixed = whole + scale <= 15, scale > PLACES_OF_AMOUNTS
        return Shape("number", whole, scale, wide, doubles, native=kind, fixed_point=fixed)
    return EMPTY if pa.types.is_null(kind) else Shape(_KINDS.get(kind, "text"))


def shape_of_nulls(kind: pa.DataType) -> Shape:
    """They have this type until a value needs another."""
    return EMPTY if kind in (pa.null(), pa.string()) else Shape(native=kind)


def shape_of_array(array: pa.Array) -> Shape:
    """Going by the values, so that small integers join floats whatever their declared width."""
    kind = array.type
    if not (pa.types.is_integer(kind) or pa.types.is_decimal(kind)):
        return shape_of_type(kind)
    return shape_of_type(kind, whole_digits(pc.min_max(array).as_py().values()))


def whole_digits(bounds: Iterable[int | str | Decimal | None]) -> int:
    largest = max(Decimal(bound or 0).copy_abs() for bound in bounds)
    return largest.adjusted() + 1 if largest >= 1 else 0
