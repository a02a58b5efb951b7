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

ShapeKind = Literal[
    "empty",  # only NULLs
    "null_words",  # only words such as NA, which are NULL unless the column is text
    "boolean",
    "number",
    "date",
    "timestamp",
    "instant",
    "binary",
    "text",
]

_TYPES: dict[ShapeKind, pa.DataType] = {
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
    """What a column's values need of its type. `a | b` is the shape that holds both."""

    kind: ShapeKind = "empty"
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
    """For a primary key in text files, the `key_styles` that all its values share."""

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
        """Whether no value has decided the type yet."""
        return self.kind in ("empty", "null_words")

    @property
    def is_text(self) -> bool:
        return not self.is_open and self.type == pa.string()

    @property
    def is_typed(self) -> bool:
        """Whether values have decided on a type other than text."""
        return not (self.is_open or self.is_text)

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


EMPTY, NULL_WORDS, TEXT = Shape(), Shape("null_words"), Shape("text")


def shape_of_type(data_type: pa.DataType, whole: int | None = None) -> Shape:
    """The shape of any values of a type or, if that is known, of those with `whole` digits."""
    if pa.types.is_floating(data_type):
        return Shape("number", floats=True, native=data_type)
    if pa.types.is_integer(data_type) or pa.types.is_decimal(data_type):
        decimal = pa.types.is_decimal(data_type)
        scale = data_type.scale if decimal else 0
        if whole is None:
            whole = (
                data_type.precision - scale if decimal else len(str(2 ** (data_type.bit_width - 1)))
            )
        wide = decimal and not scale and whole > DIGITS_IN_64_BITS
        doubles, fixed = whole + scale <= 15, scale > PLACES_OF_AMOUNTS
        return Shape("number", whole, scale, wide, doubles, native=data_type, fixed_point=fixed)
    return EMPTY if pa.types.is_null(data_type) else Shape(_KINDS.get(data_type, "text"))


def shape_of_nulls(data_type: pa.DataType) -> Shape:
    """The shape of a column of NULLs, which has this type until a value needs another."""
    return EMPTY if data_type in (pa.null(), pa.string()) else Shape(native=data_type)


def shape_of_array(array: pa.Array) -> Shape:
    """The shape of an array's values, so that small integers join floats whatever their type."""
    data_type = array.type
    if not (pa.types.is_integer(data_type) or pa.types.is_decimal(data_type)):
        return shape_of_type(data_type)
    return shape_of_type(data_type, whole_digits(pc.min_max(array).as_py().values()))


def whole_digits(bounds: Iterable[int | str | Decimal | None]) -> int:
    """The most digits before the point that any of these numbers has."""
    largest = max(Decimal(bound or 0).copy_abs() for bound in bounds)
    return largest.adjusted() + 1 if largest >= 1 else 0
