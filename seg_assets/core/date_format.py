"""How a date is spelled in a text or integer column, such as SAP's YYYYMMDD."""

import re
from dataclasses import dataclass, replace
from datetime import date, datetime, time

from seg_assets.core.errors import ConfigError
from seg_assets.core.stored import stored_as

_FIELDS = ("%Y", "%m", "%d", "%H", "%M", "%S")
_DIRECTIVES = {
    "YYYY": "%Y",
    "MM": "%m",
    "DD": "%d",
    "HH24": "%H",
    "HH": "%H",
    "MI": "%M",
    "SS": "%S",
}


@stored_as("DateFormat", "pattern numeric")
@dataclass(frozen=True)
class DateFormat:
    """The format of a stored date, as fixed-width `strftime` fields: a date, and maybe a time."""

    pattern: str
    numeric: bool = False

    @classmethod
    def parse(cls, text: str) -> "DateFormat":
        pattern = text
        if "%" not in text:
            minutes = re.sub(r"(HH(?:24)?\W?)MM", r"\1MI", text.upper())
            pattern = re.sub("|".join(_DIRECTIVES), lambda word: _DIRECTIVES[word[0]], minutes)
        fields = re.findall("%.", pattern)
        is_complete = len(fields) >= 3 and sorted(fields) == sorted(_FIELDS[: len(fields)])
        if not is_complete or not re.fullmatch(r"(%.|[-./: T_])*", pattern):
            raise ConfigError(
                f"{text!r} is not a date format. Write it with YYYY, MM and DD, and HH, MI and SS "
                "for a time, such as YYYYMMDD or DD.MM.YYYY."
            )
        return cls(pattern)

    @property
    def places(self) -> list[tuple[int, int]]:
        """The offset and width of each field in the stored text, the year first."""
        spelled = self.pattern.replace("%Y", "%Y__")
        return [(spelled.index(f), 4 if f == "%Y" else 2) for f in _FIELDS if f in spelled]

    @property
    def has_time(self) -> bool:
        return "%H" in self.pattern

    @property
    def sorts(self) -> bool:
        """Whether the stored text is in the order of time."""
        return self.places == sorted(self.places)

    def sortable(self) -> "DateFormat":
        """The format with the same fields from the year down, and no separators."""
        return replace(self, pattern="".join(_FIELDS[: len(self.places)]), numeric=False)

    def write(self, value: date) -> str:
        moment = value if isinstance(value, datetime) else datetime.combine(value, time())
        return moment.strftime(self.pattern.replace("%Y", f"{moment.year:04}"))

    def read(self, text: str) -> datetime | None:
        """The time that `text` starts with, or None if it is not in this format."""
        text = text[: len(self.pattern) + 2]
        try:
            moment = datetime.strptime(text, self.pattern)
        except ValueError:
            return None
        return moment if self.write(moment) == text else None
