"""Replace clock functions in a user's SQL, so that all connections of a run see the same time."""

import re
from collections.abc import Mapping

_CLOCK = re.compile(
    r"\b(now|current_(date|time|timestamp)|local(time|timestamp)|\w+_timestamp\s*\(\s*\)|today"
    r"|sys(utc)?(date|timestamp)|get(utc)?date|newid|dbms_random|rand\s*\("
    r"|yesterday|tomorrow|random(blob)?|(date|time|datetime|julianday|unixepoch)\s*\(\s*\)"
    r"|strftime\s*\(\s*'[^']*'\s*\)|age\s*\([^,()]*\))",
    re.IGNORECASE,
)
_TIME_CALLS = ("date", "time", "datetime", "julianday", "unixepoch", "strftime", "timediff")


def reads_clock(sql: str) -> bool:
    """Whether the SQL calls a known clock or random function.

    A False proves nothing, so no survey or read may be skipped because of it.
    """
    return bool(_CLOCK.search(sql))


def pin_clock(sql: str, dialect: str, pinned: Mapping[str, str]) -> str:
    """Replace each call in `pinned`, such as `now()`, and keep the rest of the SQL as typed."""
    if not pinned or not reads_clock(sql):
        return sql
    import sqlglot  # late: most runs need no parser

    try:
        tokens = sqlglot.tokenize(sql, read=dialect)
    except sqlglot.errors.TokenError:
        return sql  # the source will say what is wrong with it
    words = ["", *(sql[token.start : token.end + 1].lower() for token in tokens), "", ""]
    for at in range(len(tokens), 0, -1):
        before, word, after = words[at - 1], words[at], words[at + 1]
        width = 3 if (after, words[at + 2]) == ("(", ")") else 1
        name = "".join(words[at : at + width])
        if word == "'now'" and not (
            before in ("(", ",") and _enclosing_call(words, at) in _TIME_CALLS
        ):
            continue
        if "'now'" in pinned and (words[at - 2], before, after) == ("strftime", "(", ")"):
            # SQLite takes a missing time for 'now'.
            end, now = tokens[at - 1].end + 1, pinned["'now'"]
            sql = f"{sql[:end]}, {now}{sql[end:]}"
        elif name in pinned and before not in (".", "as") and (width == 3 or after != "("):
            start, end = tokens[at - 1].start, tokens[at + width - 2].end
            sql = sql[:start] + pinned[name] + sql[end + 1 :]
    return sql


def _enclosing_call(words: list[str], at: int) -> str:
    """The name of the function whose parentheses enclose the token at this index."""
    depth = 0
    while at > 1 and depth >= 0:
        at -= 1
        depth += (words[at] == ")") - (words[at] == "(")
    return words[at - 1]
