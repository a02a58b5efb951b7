"""Classify the functions that a query calls, by DuckDB's own catalogue."""

import re
from collections import defaultdict
from contextlib import closing
from functools import cache
from typing import Literal

import duckdb

from seg_assets.query_analysis.empty_database import empty_database_cursor

FunctionKind = Literal["scalar", "aggregate", "unproven", "volatile"]
"""The result of an `unproven` function may depend on other partitions, or on row order."""

_ORDER_FREE = re.compile(
    r"count(_star|_?if)?|f?sum|(kahan_sum|sumkahan)|f?avg|mean|min|max|product|median|mad"
    r"|quantile(_cont|_disc)?|(bool|bit)_(and|or|xor)|stddev(_pop|_samp)?|variance|var_(pop|samp)"
    r"|corr|covar_(pop|samp)|regr_\w+|skewness|kurtosis(_pop)?|sem|entropy|histogram"
    r"|approx_count_distinct"
)
_READS_SESSION_STATE = re.compile(r"age|current_\w+|getvariable|in_search_path")
_KEYWORDS = {"current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"}
_PURE_TABLE_FUNCTIONS = {"range", "generate_series", "unnest", "repeat", "json_each", "json_tree"}
_RANKS: tuple[FunctionKind, ...] = ("scalar", "aggregate", "unproven", "volatile")
_WORD = re.compile(rb'"?(\w+)')


def calls_in(sql: str) -> list[tuple[str, FunctionKind]]:
    """The name and kind of each DuckDB function that the SQL calls, with or without brackets."""
    text = sql.encode()  # a token's position counts bytes
    tokens = [(at, kind.name) for at, kind in duckdb.tokenize(sql) if kind.name != "comment"]
    calls: list[tuple[str, FunctionKind]] = []
    for (at, token), (after, _) in zip(tokens, [*tokens[1:], (len(text), "")], strict=False):
        if token not in ("identifier", "keyword") or not (word := _WORD.match(text, at)):
            continue
        name = word[1].decode().lower()
        if name in _KEYWORDS:
            calls.append((name, "volatile"))
        elif text.startswith(b"(", after) and (kind := kind_of(name)):
            calls.append((name, kind))
    return calls


@cache
def kind_of(name: str) -> FunctionKind | None:
    """The least safe kind among a function's overloads. None if DuckDB has no such function."""
    overloads = _catalogue().get(name, [])
    # `histogram` is a table macro too, which cannot name an input.
    aggregates = [overload for overload in overloads if overload[0] == "aggregate"]
    kinds = [_overload_kind(name, *overload) for overload in aggregates or overloads]
    return max(kinds, key=_RANKS.index, default=None)


def _overload_kind(
    name: str, role: str, stability: str, arguments: int, body: str | None
) -> FunctionKind:
    if stability == "VOLATILE" or _READS_SESSION_STATE.fullmatch(name):
        return "scalar" if name == "error" else "volatile"
    match role:
        case "scalar":
            # One with arguments is marked as varying by query only for using the time zone.
            return "volatile" if stability != "CONSISTENT" and not arguments else "scalar"
        case "aggregate":
            return "aggregate" if _ORDER_FREE.fullmatch(name) else "unproven"
        case "macro":
            without_self_calls = re.sub(rf"\b{re.escape(name)}\b", "itself", body or "")
            kinds = [kind for _, kind in calls_in(without_self_calls)]
            inner: FunctionKind = max(kinds, key=_RANKS.index) if kinds else "scalar"
            return "unproven" if inner == "aggregate" else inner
        case "window":
            return "unproven"
        case _:  # any other table function reads something outside the project
            return "scalar" if name in _PURE_TABLE_FUNCTIONS else "volatile"


@cache
def _catalogue() -> dict[str, list[tuple[str, str, int, str | None]]]:
    """Each function's overloads: their type, stability, number of arguments and macro body."""
    overloads = defaultdict(list)
    with closing(empty_database_cursor()) as connection:
        for name, *overload in connection.execute(
            "SELECT DISTINCT function_name, function_type, stability, "
            "len(parameters) + (varargs IS NOT NULL)::int, macro_definition "
            "FROM duckdb_functions() WHERE function_type <> 'pragma'"
        ).fetchall():
            overloads[name].append(tuple(overload))
    return dict(overloads)
