"""Recognise tables that were printed for reading, as by psql, mysql, sqlcmd, SAP or Markdown.

A rule is a line of dashes. A frame is a bar at both ends of each row. Neither is data.
"""

import re
from collections.abc import Sequence
from itertools import pairwise

from seg_assets.sources.files.formats import grid
from seg_assets.sources.files.options import bad_file

CLOSING_LINE = re.compile(
    rb"\s*(\(\d+ (rows?|row\(s\))( affected)?\)|\d+ (rows?|record\(s\)) (in set|selected)\b.*"
    rb"|Completion time: [\d:.T+-]+)\s*"
)
"""What a database's client prints under the rows."""

_RULE = re.compile(rb"(?=.*(--|==|\|[ :]*-))[-=+:|,;\t ]+\s*")
_OTHER_SEPARATORS = "~^\x01\x1f¦§│┃"


def is_rule(line: bytes, above: bytes = b"") -> bool:
    """Whether a line is a rule. Single dashes count only if they underline the line `above`."""
    underlined = re.sub(rb"\w", b"-", above.strip()) if len(line) == len(above) else None
    return bool(_RULE.fullmatch(line)) or (b"-" in line and line.strip() == underlined)


def is_framed(line: bytes) -> bool:
    return line.lstrip().startswith(b"|") and line.rstrip().endswith(b"|")


def has_frame(lines: Sequence[bytes]) -> bool:
    return any(is_framed(line) and is_rule(below) for line, below in pairwise(lines))


def without_rules(lines: Sequence[bytes]) -> list[bytes]:
    """The same lines, with a blank one for each rule and closing line."""
    return [b"\n" if is_rule(line) or CLOSING_LINE.fullmatch(line) else line for line in lines]


def check_one_column(file: str, line: int, lines: Sequence[bytes]) -> None:
    """Refuse to read these lines, from the header on, as one column if they have several."""
    texts = (raw.decode(errors="replace").strip() for raw in without_rules(lines))
    rows = [text for text in texts if re.search(r"\w", text)]
    words = [row.split(" ") for row in rows]
    way_out = "If it is one column, set `separator: ','`."
    for mark in _OTHER_SEPARATORS:
        if _runs_through(rows, re.escape(mark)):
            advice = "Set `separator` to that." if mark.isascii() else "Export it as CSV."
            raise bad_file(file, line, f"{mark!r} seems to separate columns. {advice} {way_out}")
    even = len(set(map(len, words))) == 1 and len(words[0]) > 2 and all(words[0])
    if even and grid.has_values(words[1:]):
        problem = "spaces seem to separate columns. Set `separator: ' '`."
        raise bad_file(file, line, f"{problem} {way_out}")
    underlined = any(is_rule(rule) and b" " in rule.strip() for rule in lines[1:2])
    if underlined or _runs_through(rows, r"\S {2,}\S"):
        problem = "its columns are lined up with spaces. Export it with a separator."
        raise bad_file(file, line, f"{problem} {way_out}")


def _runs_through(rows: Sequence[str], pattern: str) -> bool:
    """Whether the header has the pattern, and so do most rows."""
    matches = [bool(re.search(pattern, row)) for row in rows]
    return sum(matches) > max(len(rows) / 2, 1) and matches[0]
