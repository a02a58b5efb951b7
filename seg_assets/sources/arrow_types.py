"""Any Arrow array in a type that Delta has. Any other type is carried as text."""

import pyarrow as pa
import pyarrow.compute as pc

from seg_assets.sources.json_text import to_json
from seg_assets.sql.types import INSTANT, MAX_PRECISION, TIMESTAMP

_SIGNED = {8: pa.int16(), 16: pa.int32(), 32: pa.int64(), 64: pa.decimal128(20, 0)}
_KNOWN_EXTENSIONS = ("arrow.uuid", "arrow.bool8", "arrow.fixed_shape_tensor")


def unknown_type(field: pa.Field) -> str | None:
    """The name of a type in this field whose values would lose their meaning, if there is one.

    A pandas period, for one, would be a bare number.
    """
    kind = field.type
    # Until pandas has registered its types in this process, they are only named in the metadata.
    name: bytes = (field.metadata or {}).get(b"ARROW:extension:name", b"")
    if name.startswith(b"pandas."):
        return name.decode(errors="replace")
    if isinstance(kind, pa.BaseExtensionType):
        is_text = kind.storage_type in (pa.string(), pa.large_string(), pa.string_view())
        return None if is_text or kind.extension_name in _KNOWN_EXTENSIONS else kind.extension_name
    if pa.types.is_dictionary(kind):
        return unknown_type(field.with_type(kind.value_type))
    if pa.types.is_interval(kind):
        return str(kind)
    return next(filter(None, (unknown_type(kind.field(at)) for at in range(kind.num_fields))), None)


def for_delta(array: pa.Array) -> pa.Array:
    """The array in a type that Delta has. The caller has refused any `unknown_type`."""
    kind, types = array.type, pa.types
    if types.is_dictionary(kind):
        return for_delta(array.dictionary_decode())
    if types.is_unsigned_integer(kind):
        return array.cast(_SIGNED[kind.bit_width])
    if types.is_timestamp(kind):
        try:
            return array.cast(INSTANT if kind.tz else TIMESTAMP)
        except pa.ArrowInvalid:
            if kind.unit != "ns":
                raise OverflowError from None
            return array.cast(pa.string())
    if types.is_duration(kind):
        return pc.binary_join_element_wise(array.cast(pa.int64()).cast(pa.string()), kind.unit, " ")
    if types.is_date(kind):
        return array.cast(pa.date32())
    if types.is_float16(kind):
        return array.cast(pa.float32())
    if types.is_decimal(kind) and 0 <= kind.scale <= kind.precision <= MAX_PRECISION:
        return array.cast(pa.decimal128(kind.precision, kind.scale))
    if (
        types.is_large_binary(kind)
        or types.is_fixed_size_binary(kind)
        or types.is_binary_view(kind)
    ):
        return array.cast(pa.binary())
    if types.is_signed_integer(kind) or types.is_floating(kind) or types.is_null(kind):
        return array
    if kind in (pa.bool_(), pa.string(), pa.binary()):
        return array
    if types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType):
        spell = to_json if types.is_nested(kind) else str
        return pa.array([v if v is None else spell(v) for v in array.to_pylist()], pa.string())
    return array.cast(pa.string())
