"""Choose the notation in which each of a file's columns is read, from the file's evidence.

A file is refused if two notations give different values, and neither the file nor the table's
other files decide between them.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from seg_assets.core.quoting import shown
from seg_assets.loaders.files.evidence import SHORT_YEAR_NOTATION, ColumnEvidence, FileEvidence
from seg_assets.schema.evolve import ColumnShape
from seg_assets.schema.notation import DATE_ORDERS, DECIMAL_MARKS
from seg_assets.schema.shapes import TEXT
from seg_assets.sources.files.formats.chunk import UNNAMED
from seg_assets.sources.files.options import BadFileError, bad_file
from seg_assets.sql.convert import types_setting


class AmbiguousError(BadFileError):
    """A value has two meanings, between which another file of the table might decide."""


@dataclass(frozen=True)
class Interpretation:
    """How one file's columns are read, and the shapes that they then have, by column key."""

    columns: Mapping[str, ColumnShape] = field(default_factory=dict)
    notations: Mapping[str, str] = field(default_factory=dict)
    is_complete: bool = False
    """It rests on every row of the file, and not only on the first ones."""
    assumes_point: bool = False
    """It takes 1.234 for a fraction, though nothing proves that."""
    follows_other_files: bool = False
    """The table's other files have settled a doubt that this one leaves."""


def proved_notations(evidence: FileEvidence, as_text: Collection[str]) -> set[str]:
    """The decimal marks, and the orders of day and month, that alone fit some column of a file."""
    return {
        notation
        for key, column in evidence.items()
        if key not in as_text and (notation := column.only_notation)
        if notation in DATE_ORDERS or (notation in DECIMAL_MARKS and not column.given_mark)
    }


def interpret(
    file: str,
    evidence: FileEvidence,
    as_text: Collection[str],
    *,
    is_complete: bool,
    table_notations: Collection[str] = (),
    fractions: Collection[str] = (),
) -> Interpretation:
    """Choose how to read each column, except those that are `as_text` anyway.

    A doubt is settled by the file's other columns, and else by the notations that the table's
    files have proved. `fractions` are the columns that are published with three places or more.
    """
    evidence = evidence | {k: replace(evidence[k], notations={}) for k in as_text if k in evidence}
    file_notations = {column.only_notation for column in evidence.values()}
    dotted = any(column.dotted and column.notations for column in evidence.values())
    columns, notations = {}, {}
    assumes_point = follows_other_files = False
    for key, column in evidence.items():
        name = column.name.removeprefix(UNNAMED)
        if not column.notations:
            columns[key] = ColumnShape(name, TEXT if column.is_text else column.base)
            continue
        if SHORT_YEAR_NOTATION in column.notations:
            raise _short_year(file, column)
        choices = [n for n in column.notations if n not in DECIMAL_MARKS] or list(column.notations)
        certain = len(column.notations) == 1
        if len(choices) > 1 and column.doubt:
            by_file = [notation for notation in choices if notation in file_notations]
            by_table = [notation for notation in choices if notation in table_notations]
            customary = "." in choices and column.may_be_point and (key in fractions or not dotted)
            if certain := len(by_file) == 1:
                choices = by_file
            elif len(by_table) == 1:
                choices, follows_other_files = by_table, True
            elif customary and not by_table:
                choices, assumes_point = ["."], True
            else:
                raise _ambiguous(file, column)
        columns[key] = ColumnShape(name, column.notations[choices[0]] | column.base)
        # Short of proof, the first rows cannot choose for the rest.
        if is_complete or certain:
            notations[key] = choices[0]
    return Interpretation(columns, notations, is_complete, assumes_point, follows_other_files)


def _short_year(file: str, column: ColumnEvidence) -> BadFileError:
    line, value = column.doubt or (0, "")
    return bad_file(
        file,
        line,
        f"{column.name} holds {shown(value)}, a date with a short year. Set the source's "
        f"`date_format`, such as DD/MM/YY, or {types_setting(column.name, 'text')}.",
    )


def _ambiguous(file: str, column: ColumnEvidence) -> AmbiguousError:
    line, value = column.doubt or (0, "")
    if "." in (column.notations or ()):
        what = "whether that has a decimal mark or a thousands separator"
        setting = '`decimal` to "." or ","'
    else:
        what, setting = "day and month apart", "`date_format`, as DD/MM/YYYY"
    problem = f"{column.name} holds {shown(value)}, and nothing in the file tells {what}."
    return AmbiguousError(str(bad_file(file, line, f"{problem} Set the source's {setting}.")))
