"""The table's columns, from what is published and what the files have shown so far."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa

from seg_assets.core.files import FILE_COLUMN
from seg_assets.lake.records import Columns, DataFile
from seg_assets.loaders.files.cast import Column
from seg_assets.loaders.files.evidence import AmbiguousError, Evidence, Reading, decide, proved
from seg_assets.loaders.files.memo import Memo
from seg_assets.schema.notation import THOUSANDS_PLACES
from seg_assets.schema.shapes import (
    EMPTY,
    PLACES_OF_AMOUNTS,
    TEXT,
    Shape,
)
from seg_assets.schema.stored_shapes import stored_shapes
from seg_assets.sources.files.formats.chunk import column_key
from seg_assets.sources.files.names import natural
from seg_assets.sources.files.options import BadFileError, bad_file
from seg_assets.sources.files.partition_folders import partition_values
from seg_assets.sql.convert import types_setting
from seg_assets.sql.types import type_name


@dataclass
class Verdict:
    """The table's columns, how to read each file, and which files cannot be loaded."""

    columns: dict[str, Column] = field(default_factory=dict)
    readings: dict[str, Reading] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    strays: dict[str, str] = field(default_factory=dict)
    """Files that would turn a published column into text, and that column's key."""
    memo: Memo = field(default_factory=Memo)
    provisional: bool = False
    """Rows that have not been surveyed might settle a doubt, or show that codes are numbers."""


def held_columns(columns: Columns, data_files: Sequence[DataFile]) -> dict[str, Column]:
    """What rows in the lake need, by the key under which a file's columns match them."""
    shapes = stored_shapes(columns, data_files)
    return {column_key(n): Column(n, shape) for n, shape in shapes.items() if n != FILE_COLUMN}


def staged_columns(data_file: DataFile) -> dict[str, Column]:
    """What an earlier run's unpublished rows need. Their doubles may yet have to be decimals."""
    many_places = Shape("number", scale=PLACES_OF_AMOUNTS + 1)
    return {
        key: replace(column, shape=many_places) if column.type == pa.float64() else column
        for key, column in held_columns(data_file.columns, [data_file]).items()
    }


def may_hide_doubts(
    staged: Iterable[Mapping[str, Column]], keys: Collection[str], memo: Memo
) -> bool:
    """Whether files that earlier runs read one by one might read otherwise side by side."""
    return any(
        (column.shape.scale == THOUSANDS_PLACES and not memo.notation & {".", ","})
        or (key in keys and column.type not in (pa.int64(), pa.string()))
        for columns in staged
        for key, column in columns.items()
    )


def judge(
    evidence: Mapping[str, tuple[Evidence, bool]],
    bases: Iterable[Mapping[str, Column]],
    published: Mapping[str, Column],
    declared: Mapping[str, pa.DataType],
    memo: Memo | None = None,
) -> Verdict:
    """`evidence` is by file, and says whether it is of the whole file.

    The columns hold at least what the `bases` need. Those that are `published` never become text.
    """
    verdict, memo = Verdict(), memo or Memo()
    names: dict[str, str] = {}
    shapes: dict[str, Shape] = {}
    for base in bases:
        for key, column in base.items():
            names.setdefault(key, column.name)
            shapes[key] = shapes.get(key, EMPTY) | column.shape
    for key, styles in memo.key_styles.items():
        if key in shapes and key not in declared:
            shapes[key] = replace(shapes[key], styles=styles)
    fixed = {
        k for k, c in published.items() if not (c.shape.is_open or c.shape.is_text or k in declared)
    }
    as_text = {key for key, kind in declared.items() if kind == pa.string()}
    as_text |= {key for key, shape in shapes.items() if shape.is_text and key not in declared}
    for found, _ in evidence.values():
        as_text |= {k for k, seen in found.items() if seen.ways == {} and k not in declared} - fixed
    proofs = {file: proved(found, as_text) for file, (found, _) in evidence.items()}
    notation = memo.notation.union(*proofs.values())
    fractions = {key for key, own in published.items() if own.shape.scale >= THOUSANDS_PLACES}
    assumed_point = None if "." in notation else memo.assumed_point

    for file in sorted(evidence, key=natural):
        found, whole = evidence[file]
        try:
            if memo.assumed_point and "." not in notation and "," in proofs[file]:
                raise _contradiction(file, memo.assumed_point)
            reading = decide(
                file, found, as_text, whole=whole, notation=notation, fractions=fractions
            )
            own = reading.names.keys() - partition_values(file).keys()
            if published and shapes and own and published.keys().isdisjoint(own):
                raise bad_file(
                    file,
                    None,
                    f"it has none of the table's columns, such as {next(iter(names.values()))}. "
                    "Check its header and separator, or leave it out with `values`.",
                )
        except BadFileError as error:
            if whole:
                verdict.errors[file] = str(error)
                verdict.provisional |= isinstance(error, AmbiguousError)
            continue
        wider = {key: shapes.get(key, EMPTY) | shape for key, shape in reading.shapes.items()}
        if stray := next((key for key in wider if key in fixed and wider[key].is_text), None):
            if whole:
                verdict.strays[file] = stray
            continue
        if mixed := next((k for k in wider if k in fixed and wider[k].styles == frozenset()), None):
            if whole:
                verdict.errors[file] = str(_mixed_styles(file, published[mixed]))
            continue
        shapes |= wider
        if reading.assumes_point:
            assumed_point = assumed_point or file
        for key, name in reading.names.items():
            names.setdefault(key, published[key].name if key in published else name)
        verdict.readings[file] = reading

    for key, name in names.items():
        shape = shapes[key]
        if key not in declared:
            held = published[key].shape if key in published else EMPTY
            shape = _settled(shape, held)
            verdict.provisional |= shape.is_text and shapes[key].codes and held.is_open
        verdict.columns[key] = Column(name, shape, declared.get(key))
    key_styles = {k: c.shape.styles for k, c in verdict.columns.items() if c.shape.styles}
    verdict.memo = Memo(notation, assumed_point, key_styles)
    return verdict


def _settled(shape: Shape, published: Shape) -> Shape:
    """Decide what only a whole column can tell. One that is published keeps its kind of type."""
    if shape.styles == frozenset():
        return TEXT
    if shape.codes and (published.is_text or (published.is_open and not shape.quantities)):
        return TEXT
    return replace(shape, fixed_point=True) if published.fixed_point else shape


def _contradiction(file: str, earlier: str) -> AmbiguousError:
    return AmbiguousError(
        f"{file}: it has decimal commas, but numbers such as 1.234 in {earlier} were loaded as "
        'fractions. Set the source\'s `decimal` to "," to read all files again that way, or '
        "correct this file."
    )


def _mixed_styles(file: str, key: Column) -> BadFileError:
    kind = type_name(key.type)
    return bad_file(
        file,
        None,
        f"the key {key.name} is {kind} in the table, and this file brings a second way to write "
        f"it, so two keys could become one, as 1.1 and 1.10 would. Set "
        f"{types_setting(key.name, 'text')} to keep them apart, or "
        f"{types_setting(key.name, json.dumps(kind))} if equal values are one key.",
    )
