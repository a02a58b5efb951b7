"""Name a run's options in a message as the interface that shows it does.

Messages are written, and stored in the lake, with the command line's names. A name is replaced
only within one of our own phrases and outside quotes, so users' values and shell commands stay.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any, TypeVar, cast

from seg_assets.core.errors import SegAssetsError

T = TypeVar("T")

_FLAG = r"--(?:from|to|allow-shrink|full|failed|workers)\b"
_DAY = r"\d{4}-\d\d-\d\d"
_PHRASES = (
    rf"(?:[Rr]un|repeat|again|later|without them|, or) with {_FLAG}",
    r"With --allow-shrink(?=, the )",
    r"(?:or use --full|` or --workers)(?=\.)",
    r"--from and --to(?= need a | do not apply )",
    rf"--from {_DAY} is after --to",
    rf"--(?:from|to) {_DAY} is (?:before|in) the",
    r"or pass --param \S+=VALUE",
)
_QUOTED = r"""(?<!\w)(?:'[^'\n]*'|"[^"\n]*"|`[^`\n]*`(?! or --workers))"""
_QUOTE_OR_PHRASE = re.compile(rf"{_QUOTED}|(?P<phrase>(?:{'|'.join(_PHRASES)})(?=[.,]?(?:\s|$)))")
_OPTION = re.compile(rf"(?P<lead> with)?(?P<space> ?)(?P<flag>{_FLAG})|--param (?P<name>\S+)=VALUE")
_NAMES = {"--from": "`first_day`", "--to": "`last_day`", "--workers": "`workers`"}
_MESSAGE_FIELDS = {"error", "problem", "warnings", "segments", "failed_runs", "destination"}


@dataclass(frozen=True)
class Interface:
    """How an interface other than the command line spells the options."""

    switches: Mapping[str, str]
    """By flag. One that is missing here does not exist there, and is left out of the advice."""
    parameter: str

    def message(self, text: str) -> str:
        return _QUOTE_OR_PHRASE.sub(
            lambda found: _OPTION.sub(self._option, found[0]) if found["phrase"] else found[0], text
        )

    def report(self, report: T) -> T:
        """A command's report or event, with its errors and warnings reworded."""
        return cast(T, self._reworded(report))

    @contextmanager
    def errors(self) -> Iterator[None]:
        """Reword an error that passes."""
        try:
            yield
        except SegAssetsError as error:
            error.args = (self.message(str(error)),)
            raise

    def _option(self, found: re.Match[str]) -> str:
        if found["name"]:
            return self.parameter.replace("NAME", found["name"])
        name = _NAMES.get(found["flag"]) or self.switches.get(found["flag"])
        return f"{found['lead'] or ''}{found['space']}{name}" if name else ""

    def _reworded(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.message(value) if "--" in value else value
        if isinstance(value, tuple):
            return tuple(map(self._reworded, value))
        if not is_dataclass(value) or isinstance(value, type):
            return value
        old = {f.name: getattr(value, f.name) for f in fields(value) if f.name in _MESSAGE_FIELDS}
        new = {name: self._reworded(part) for name, part in old.items()}
        return value if new == old else replace(value, **new)


PYTHON = Interface(
    {"--allow-shrink": "`allow_shrink=True`", "--full": "`full=True`", "--failed": "`failed=True`"},
    '`parameters={"NAME": VALUE}`',
)
DAGSTER = Interface(
    {"--allow-shrink": "`allow_shrink: true`", "--full": "`full: true`"},
    "`parameters: {NAME: VALUE}`",
)
