"""What kind of function a name stands for, from DuckDB's own catalogue."""

import re
from collections import defaultdict
from contextlib import closing
from functools import cache
from typing import Literal

import duckdb

FunctionKind = Literal["scalar", "aggregate", "unproven", "volatile"]
"""`unproven`: its result may depend on rows of other partitions, or on their order."""

_ORDER_FREE = re.compile(
    r"count(_star|_?if)?|f?sum|(kahan_sum|sumkahan)|f?avg|mean|min|max|product|median|mad"
    r"|quantile(_cont|_disc)?|(bool|bit)_(and|or|xor)|stddev(_pop|_samp)?|variance|var_(pop|samp)"
    r"|corr|covar_(pop|samp)|regr_\w+|skewness|kurtosis(_pop)?|sem|entropy|histogram"
    r"|approx_count_distinct"
)
_OF_THE_MOMENT = re.compile(r"age|current_\w+|getvariable|in_search_path")
_KEYWORDS = {"current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"}
_FROM_ARGUMENTS = {"range", "generate_series", "unnest", "repeat", "json_each", "json_tree"}
_RANKS: tuple[FunctionKind, ...] = ("scalar", "aggregate", "unproven", "volatile")
_WORD = re.compile(rb'"?(\w+)')


def calls_in(sql: str) -> list[tuple[str, FunctionKind]]:
    """Each of DuckDB's functions that the text calls, with or without brackets."""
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
    overloads = _catalogue().get(name, [])
    # `histogram` is a table macro too, which cannot name an input.
    kinds = [_kind(name, *o) for o in [o for o in overloads if o[0] == "aggregate"] or overloads]
    return max(kinds, key=_RANKS.index, default=None)


def _kind(name: str, role: str, stability: str, arguments: int, body: str | None) -> FunctionKind:
    if stability == "VOLATILE" or _OF_THE_MOMENT.fullmatch(name):
        return "scalar" if name == "error" else "volatile"
    match role:
        case "scalar":
            # Others are of the query only in that they use its time zone.
            return "volatile" if stability != "CONSISTENT" and not arguments else "scalar"
        case "aggregate":
            return "aggregate" if _ORDER_FREE.fullmatch(name) else "unproven"
        case "macro":
            own = re.sub(rf"\b{re.escape(name)}\b", "itself", body or "")
            kinds = [kind for _, kind in calls_in(own)]
            inner: FunctionKind = max(kinds, key=_RANKS.index) if kinds else "scalar"
            return "unproven" if inner == "aggregate" else inner
        case "window":
            return "unproven"
        case _:  # any other table function reads something outside the project
            return "scalar" if name in _FROM_ARGUMENTS else "volatile"


@cache
def _catalogue() -> dict[str, list[tuple[str, str, int, str | None]]]:
    found = defaultdict(list)
    with closing(duckdb.connect()) as connection:
        for name, *overload in connection.execute(
            "SELECT DISTINCT function_name, function_type, stability, "
            "len(parameters) + (varargs IS NOT NULL)::int, macro_definition "
            "FROM duckdb_functions() WHERE function_type <> 'pragma'"
        ).fetchall():
            found[name].append(tuple(overload))
    return dict(found)
