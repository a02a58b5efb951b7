"""Dates and times as people write them, respelled as ISO text."""

import re
from collections.abc import Callable
from datetime import datetime

_WORDS = {
    "YYYY": "%Y",
    "YY": "%y",
    "MONTH": "%B",
    "MMMM": "%B",
    "MON": "%b",
    "MMM": "%b",
    "MM": "%m",
    "M": "%m",
    "DD": "%d",
    "D": "%d",
    "HH24": "%H",
    "HH12": "%I",
    "HH": "%H",
    "AM": "%p",
    "PM": "%p",
    "MI": "%M",
    "SS": "%S",
}
_MONTHS = {
    spelling: number
    for number, name in enumerate(
        [
            "january",
            "february",
            "march",
            "april",
            "may",
            "june",
            "july",
            "august",
            "september",
            "october",
            "november",
            "december",
        ],
        1,
    )
    for spelling in (name, name[:3])
}
_TIME = r"(?:,?[ T]+(\d\d?):(\d\d)(?::(\d\d)(?:\.(\d{1,6})0*)?)?(?: ?([AaPp])[Mm])?)?"
_NUMERIC = re.compile(r"(\d{4}|\d\d?)([/.-])(\d\d?)\2(\d{4}|\d\d?)" + _TIME, re.ASCII)
_NAMED = re.compile(
    r"(?:(\d\d?)[ -]([A-Za-z]{3,9})|([A-Za-z]{3,9}) (\d\d?)),?[ -](\d{4})" + _TIME, re.ASCII
)
DOTTED = r"^\d\d?\.\d\d?\.\d"
"""As dates are written where the decimal mark is mostly a comma."""
SHORT_YEAR = r"^\d\d?(/\d\d?/|-[A-Za-z]{3}-)\d\d( \d\d?:\d\d.*)?$|^[0-3]\d\.[01]\d\.\d\d$"
"""Nothing in such a date says which century it is in, or even which part is the year."""


def strptime_format(text: str) -> str:
    pattern = text
    if "%" not in text:
        minutes = re.sub(r"(HH(?:24|12)?\W?)MM", r"\1MI", text.upper())
        words = "|".join(sorted(_WORDS, key=len, reverse=True))
        pattern = re.sub(words, lambda word: _WORDS[word[0]], minutes)
    if "%p" in pattern:  # strptime ignores PM beside %H
        pattern = pattern.replace("%H", "%I")
    moment = datetime(2024, 12, 31).astimezone()
    try:
        whole = datetime.strptime(moment.strftime(pattern), pattern).date() == moment.date()
    except (ValueError, re.error):
        whole = False
    if not whole:
        raise ValueError("write a year, a month and a day, such as DD/MM/YYYY or %d %b %y")
    return pattern


def day_follows_year(way: str) -> bool:
    """Then what looks like an ISO date is not one."""
    return way.startswith("%Y-%d")


def respeller(way: str) -> Callable[[str], str | None]:
    """`way` is dmy, mdy or a format. The function gives None for what is not a date that way."""
    timed = re.search("%[HIMTRXc]", way)

    def by_format(text: str) -> str | None:
        for suffix in ("",) if timed else ("", " %H:%M:%S", " %H:%M", " %H:%M:%S.%f"):
            try:
                moment = datetime.strptime(text, way + suffix)
            except ValueError:
                continue
            # Without separators, strptime would take 2024111 for a date too.
            if not text.isdigit() or moment.strftime(way + suffix) == text:
                return str(moment if timed or suffix else moment.date())
        # The format settles what is in doubt. A date that is written in another, plain way stands.
        named = _NAMED.fullmatch(text) and not re.search("%[bB]", way)
        dotted = (found := _NUMERIC.fullmatch(text)) and found[2] == "." and "." not in way
        return by_order(text) if named or dotted else None

    def by_order(text: str) -> str | None:
        if found := _NUMERIC.fullmatch(text):
            first, mark, second, third, *time = found.groups()
            if len(first) == 4 and len(third) <= 2:
                return _iso(first, int(second), third, time)
            day, month = (first, second) if way == "dmy" or mark == "." else (second, first)
            return _iso(third, int(month), day, time) if len(third) == 4 > len(first) else None
        if found := _NAMED.fullmatch(text):
            day, name, other_name, other_day, year, *time = found.groups()
            return _iso(year, _MONTHS.get((name or other_name).lower(), 0), day or other_day, time)
        return None

    return by_order if way in ("dmy", "mdy") else by_format


def _iso(year: str, month: int, day: str, time: list[str | None]) -> str | None:
    hour, minute, second, fraction, half = time
    hours = int(hour or 0)
    if half:
        hours = hours % 12 + 12 * (half in "Pp") if 1 <= hours <= 12 else 99
    micro = int((fraction or "").ljust(6, "0"))
    try:
        moment = datetime(
            int(year), month, int(day), hours, int(minute or 0), int(second or 0), micro
        )
    except ValueError:
        return None
    return str(moment if hour else moment.date())
