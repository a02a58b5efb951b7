"""The table's columns, from what is published and what the files have shown so far."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from seg_assets.core.files import FILE_COLUMN
from seg_assets.lake.records import Columns, Part
from seg_assets.sources.files.evidence import Evidence, Reading, decide
from seg_assets.sources.files.formats.chunk import column_key
from seg_assets.sources.files.names import natural
from seg_assets.sources.files.notation import NO_VALUE
from seg_assets.sources.files.options import BadFileError, bad_file
from seg_assets.sources.files.partition_folders import partition_values
from seg_assets.sources.files.typist import Column
from seg_assets.sources.shapes import EMPTY, MARKS, Shape, shape_of_type, whole_digits
from seg_assets.sql.types import parse_type


@dataclass
class Verdict:
    columns: dict[str, Column] = field(default_factory=dict)
    readings: dict[str, Reading] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    strays: dict[str, str] = field(default_factory=dict)
    """Files that would turn a published column into text, and that column's key."""


def held_columns(columns: Columns, parts: Sequence[Part]) -> dict[str, Column]:
    """What rows in the lake need, as far as their profiles tell."""
    held = {}
    filled = [part for part in parts if part.rows]
    for name, kind in columns:
        if name == FILE_COLUMN:
            continue
        arrow = parse_type(kind)
        profiles = [
            (found, part.rows)
            for part in filled
            if (found := part.profile.get(name, (0, None, None) if _has(part, name) else None))
        ]
        bounds = [found[1:] for found, rows in profiles if found[0] < rows]
        shape = shape_of_type(arrow) if bounds else EMPTY
        if bounds and all(low is not None and high is not None for low, high in bounds):
            if arrow == pa.string() and all(_is_mark(low, high) for low, high in bounds):
                shape = MARKS
            elif shape.kind == "number" and not shape.floats:
                shape = shape_of_type(arrow, whole_digits(end for pair in bounds for end in pair))
        if shape == EMPTY and arrow != pa.string():
            shape = shape_of_type(arrow, 0)
        held[column_key(name)] = Column(name, shape)
    return held


def judge(
    evidence: Mapping[str, tuple[Evidence, bool]],
    bases: Iterable[Mapping[str, Column]],
    published: Mapping[str, Column],
    declared: Mapping[str, pa.DataType],
) -> Verdict:
    """`evidence` is by file, and says whether it is of the whole file.

    The columns hold at least what the `bases` need. Those that are `published` never become text.
    """
    verdict = Verdict()
    names: dict[str, str] = {}
    shapes: dict[str, Shape] = {}
    for base in bases:
        for key, column in base.items():
            names.setdefault(key, column.name)
            shapes[key] = shapes.get(key, EMPTY) | column.shape
    fixed = {
        k for k, c in published.items() if not (c.shape.is_open or c.shape.is_text or k in declared)
    }
    as_text = {key for key, kind in declared.items() if kind == pa.string()}
    as_text |= {key for key, shape in shapes.items() if shape.is_text and key not in declared}
    for found, _ in evidence.values():
        as_text |= {k for k, seen in found.items() if seen.ways == {} and k not in declared} - fixed

    for file in sorted(evidence, key=natural):
        found, whole = evidence[file]
        try:
            reading = decide(file, found, as_text, whole=whole)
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
            continue
        wider = {key: shapes.get(key, EMPTY) | shape for key, shape in reading.shapes.items()}
        if stray := next((key for key in wider if key in fixed and wider[key].is_text), None):
            if whole:
                verdict.strays[file] = stray
            continue
        shapes |= wider
        for key, name in reading.names.items():
            names.setdefault(key, published[key].name if key in published else name)
        verdict.readings[file] = reading
    verdict.columns = {k: Column(name, shapes[k], declared.get(k)) for k, name in names.items()}
    return verdict


def _is_mark(low: str | None, high: str | None) -> bool:
    """Between two different marks there may be words."""
    return low == high and (low or "").strip() in NO_VALUE


def _has(part: Part, name: str) -> bool:
    return any(name == own for own, _ in part.columns)
