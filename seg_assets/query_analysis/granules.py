"""Granules: the periods, such as days or months, by which a transform groups its rows."""

import re
from dataclasses import dataclass

import sqlglot
from sqlglot import TokenType, exp

from seg_assets.core.stored import stored_as
from seg_assets.sql.dialect import DUCKDB

HOLE = "\0"
"""Where the column goes in a template."""

TIME_TYPES = ("date", "timestamp", "timestamptz")

_TIMES = {"DATE": "DATE", "TIMESTAMP": "TIMESTAMP", "TIMESTAMPNTZ": "TIMESTAMP"}
_TIMES |= {"DATETIME": "TIMESTAMP", "TIMESTAMPTZ": "TIMESTAMPTZ"}
_OTHER_NAMES = {"mm": "month", "mon": "month", "yyyy": "year", "yy": "year", "q": "quarter"}
_OTHER_NAMES |= {"dd": "day", "iw": "week", "hh": "hour", "hh24": "hour", "mi": "minute"}
_UNITS = " ".join(f"WHEN '{other}' THEN '{unit}'" for other, unit in _OTHER_NAMES.items())
_TRUNCATED = f"date_trunc(CASE lower(unit) {_UNITS} ELSE unit END, x)"

TRUNC_MACRO = (
    f"CREATE TEMP MACRO trunc(x, unit VARCHAR) AS cast_to_type({_TRUNCATED}, x), "
    "(x, places INTEGER) AS system.main.trunc(x, places), (x) AS system.main.trunc(x)"
)
"""DuckDB's own TRUNC takes only numbers."""


@stored_as("Granule", "column template truncated monotonic")
@dataclass(frozen=True)
class Granule:
    """The period that a row falls in, as a SQL template around one input column."""

    column: str
    template: str = HOLE
    truncated: bool = False
    """The template rounds the time down, as `date_trunc` or a cast to DATE does."""
    monotonic: bool = True
    """A later time never has an earlier granule."""

    def of(self, sql: str) -> str:
        return self.template.replace(HOLE, sql)

    @property
    def sql(self) -> str:
        return self.of(DUCKDB.quote(self.column))


def uses_trunc_on_dates(sql: str) -> bool:
    return bool(re.search(r"\btrunc\s*\(", sql, re.IGNORECASE))


def has_varying_unit(sql: str) -> bool:
    """Whether some DATE_TRUNC has a unit that is not a string literal.

    This reads tokens, since sqlglot's tree is the same for a unit in quotes and for a column of
    that name.
    """
    tokens = sqlglot.tokenize(sql, "duckdb")
    return any(
        name.text.lower() in ("date_trunc", "datetrunc")
        and bracket.token_type == TokenType.L_PAREN
        and unit.token_type != TokenType.STRING
        for name, bracket, unit in zip(tokens, tokens[1:], tokens[2:], strict=False)
    )


def step_of(node: exp.Expr) -> tuple[exp.Expr, Granule] | None:
    """The argument and the template of a cast, truncation or parse of a time. Else None."""
    if isinstance(node, exp.Paren | exp.Alias):
        return node.this, Granule("")
    if isinstance(node, exp.TimestampTrunc | exp.DateTrunc) and not node.args.get("zone"):
        unit = node.args.get("unit")
        if isinstance(unit, exp.Var | exp.Literal):
            return node.this, Granule("", f"date_trunc({DUCKDB.text(unit.name)}, {HOLE})", True)
    if isinstance(node, exp.Trunc) and (unit := node.args.get("decimals")) and unit.is_string:
        return node.this, Granule("", f"trunc({HOLE}, {DUCKDB.text(unit.name)})", True)
    if isinstance(node, exp.Date) and len(list(node.iter_expressions())) == 1:
        return node.this, Granule("", f"CAST({HOLE} AS DATE)", True)
    if isinstance(node, exp.Cast) and not node.to.expressions and node.to.this.name in _TIMES:
        cast = "TRY_CAST" if isinstance(node, exp.TryCast) else "CAST"
        kind = _TIMES[node.to.this.name]
        return node.this, Granule("", f"{cast}({HOLE} AS {kind})", kind == "DATE")
    if isinstance(node, exp.StrToTime) and (form := node.args.get("format")) and form.is_string:
        call = "try_strptime" if node.args.get("safe") else "strptime"
        return node.this, Granule("", f"{call}({HOLE}, {DUCKDB.text(form.name)})", monotonic=False)
    return None


def compose(inner: Granule, outer: Granule) -> Granule:
    """The granule that applies `outer` to the result of `inner`."""
    return Granule(
        inner.column,
        outer.of(inner.template),
        inner.truncated or outer.truncated,
        inner.monotonic and outer.monotonic,
    )


def key_sql(granule: str) -> str:
    """SQL for a granule's segment key, which is the same for a date and for its midnight."""
    return f"regexp_replace(({granule})::VARCHAR, ' 00:00:00([+-][0-9:]+)?$', '')"
