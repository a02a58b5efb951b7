"""Find the rows of some data files that other data files lack."""

from collections.abc import Collection, Sequence
from zoneinfo import ZoneInfo

from seg_assets.lake.records import Columns
from seg_assets.lake.rewriting import rewriting
from seg_assets.lake.table import LakeTable
from seg_assets.sql.dialect import DUCKDB

_SHOWN = 40

Files = tuple[Columns, Collection[str]]
"""Columns, and the paths of the files that have them."""


def missing_rows(
    table: LakeTable, zone: ZoneInfo, wanted: Files, among: Files, names: Sequence[str]
) -> str | None:
    """How many rows of `wanted` are not `among` the others, and which, in words.

    Rows are compared by the columns `names`, in the types of `wanted`. Duplicates count.
    """
    types = {name.lower(): kind for name, kind in wanted[0]}
    compared = ", ".join(f"TRY_CAST({DUCKDB.quote(n)} AS {types[n.lower()]})" for n in names)
    rows = f"SELECT {compared} FROM wanted EXCEPT ALL SELECT {compared} FROM among"
    with rewriting(table, zone) as rewriter:
        rewriter.show("wanted", *wanted)
        rewriter.show("among", *among)
        [(count, least, greatest)] = rewriter.rows(
            "SELECT count(*), min(leading_column)::text, max(leading_column)::text "
            f"FROM ({rows if names else 'SELECT NULL FROM wanted'}) AS missing(leading_column)"
        )
    if not count:
        return None
    total = "1 row" if count == 1 else f"{count:,} rows"
    if least is None:
        return total
    span = least if least == greatest else f"{least[:_SHOWN]} to {greatest}"
    return f"{total} ({names[0]} {span[: 2 * _SHOWN]})"
