"""Fill `{name}` and `${NAME}` into a request, in one pass, so that a value is never a template."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import date, timedelta
from decimal import Decimal
from difflib import get_close_matches
from typing import Any
from urllib.parse import quote

from seg_assets.core import secrets
from seg_assets.core.errors import ConfigError, LoadError, did_you_mean
from seg_assets.core.secrets import is_secret
from seg_assets.core.segment_info import SegmentInfo
from seg_assets.core.settings import expand
from seg_assets.sources.http.settings import Request
from seg_assets.sources.json_text import to_json

_NAME = r"[A-Za-z_][\w-]*"
_PLACEHOLDER = re.compile(
    rf"\$\{{(?P<variable>\w+)\}}|\{{(?P<plain>\{{{_NAME}\}})\}}|\{{(?P<name>{_NAME})\}}"
)
_STARTS, _ENDS = {"first_day", "start"}, {"last_day", "end_exclusive", "end"}
_OPEN_ENDED = re.compile(
    r"(since|from|after|start|until|before)\w*\W{1,4}\{(first_day|last_day|start)\}", re.IGNORECASE
)
_SECRET_LENGTH = 8


class AccountError(ConfigError):
    """A mistake in one account's settings, which fails that account and not the run."""


def hide_if_secret(name: str, value: str) -> None:
    """Hide a value in messages if it may be a credential. Hiding `v2` would garble them."""
    if is_secret(name) or len(value) >= _SECRET_LENGTH:
        secrets.remember(value)


def names_in(template: str) -> set[str]:
    """The names of the `{name}` placeholders in a template."""
    return {match["name"] for match in _PLACEHOLDER.finditer(template) if match["name"]}


@dataclass(frozen=True)
class Placeholders:
    """The values that fill a request's templates, for one account and one window."""

    given: Mapping[str, Any] = field(default_factory=dict)
    """The account's name and the window."""
    parameters: Mapping[str, Any] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict, repr=False)
    environment: Mapping[str, str] = field(default_factory=dict, repr=False)

    def text(self, template: str, encode: Callable[[str], str] = str) -> str:
        """Fill a template, passing each value through `encode`."""

        def fill(match: re.Match[str]) -> str:
            if match["variable"]:
                hide_if_secret(match["variable"], value := expand(match[0], self.environment))
                return encode(value)
            return match["plain"] or encode(_as_text(self._value(match["name"])))

        return _PLACEHOLDER.sub(fill, template)

    def url(self, template: str) -> str:
        """Fill a path and its query, with each value percent-encoded."""
        path, mark, query = template.partition("?")
        parts = []
        for part in path.split("/"):
            parts.append(self.text(part, _encoded))
            # Servers resolve these, percent-encoded or not, and would answer for another path.
            if parts[-1] in ("", ".", "..") and parts[-1] != part:
                raise LoadError(
                    f"{part} is '{parts[-1]}', which cannot be a part of a URL's path. "
                    "Change the value, or send it after the `?`."
                )
        return "/".join(parts) + mark + self.text(query, _encoded)

    def json(self, template: Any) -> Any:
        """Fill a JSON body. A string that is just one placeholder takes the type of its value."""
        if isinstance(template, Mapping):
            return {self.text(str(key)): self.json(value) for key, value in template.items()}
        if isinstance(template, list | tuple):
            return [self.json(value) for value in template]
        if isinstance(template, str):
            whole = _PLACEHOLDER.fullmatch(template)
            if not (whole and whole["name"]):
                return self.text(template)
            template = self._value(whole["name"])
        return _as_text(template) if isinstance(template, date) else template

    def _value(self, name: str) -> Any:
        if name in self.given:
            return self.given[name]
        if self.settings.get(name) is not None:
            if name in self.parameters:
                raise ConfigError(
                    f"{{{name}}} is both a parameter and a setting of the account. Rename one."
                )
            value = self.settings[name]
            if isinstance(value, str) and value not in self.given["account"]:
                hide_if_secret(name, value)
            return value
        if name in self.parameters:
            return self.parameters[name]
        error_class = ConfigError
        if name in _STARTS | _ENDS:
            advice = "Windows come with `segmentation: {type: workflow_dates}`."
        elif name == "account":
            advice = "Give the connection `accounts`."
        else:
            settings = (key for key, value in self.settings.items() if value is not None)
            advice = did_you_mean(name, [*self.given, *self.parameters, *settings])
            is_misspelt = get_close_matches(name, [*self.given, *self.parameters], cutoff=0.85)
            if "account" in self.given and not is_misspelt:
                error_class = AccountError
        raise error_class(f"there is no placeholder {{{name}}}. {advice}")


def placeholders_of(segment: SegmentInfo) -> Placeholders:
    given = {
        "account": segment.account and segment.account.name,
        "first_day": segment.first_day,
        "last_day": segment.last_day,
        "end_exclusive": segment.last_day and segment.last_day + timedelta(days=1),
        "start": segment.start,
        "end": segment.end,
    }
    return Placeholders(
        {name: value for name, value in given.items() if value is not None},
        segment.parameters,
        segment.account.settings if segment.account else {},
    )


def check_window(request: Request, segment: SegmentInfo) -> None:
    """Refuse a request that would bring the rows of other windows too."""
    if segment.start is None or segment.end is None:
        return
    template = f"{request.endpoint} {to_json(request.body)}"
    names = names_in(template) & (_STARTS | _ENDS)
    if segment.end - segment.start < timedelta(hours=12):
        has_both_ends, suggestion = {"start", "end"} <= names, "{start} and {end}"
        enough_alone = {"start"}
    else:
        has_both_ends = bool(names & _STARTS and names & _ENDS)
        suggestion = "{first_day} and {last_day}"
        enough_alone = {"first_day", "last_day"} if segment.first_day == segment.last_day else set()
    if not has_both_ends and (not names or names - enough_alone or _OPEN_ENDED.search(template)):
        raise ConfigError(
            "the request does not say where a window starts and ends, so windows would repeat "
            f"each other's rows. Put {suggestion} in `endpoint` or `body`.",
            "source.endpoint",
        )


def _as_text(value: Any) -> str:
    if isinstance(value, date):
        return value.isoformat()
    return to_json(value) if isinstance(value, bool | Decimal | dict | list) else str(value)


def _encoded(value: str) -> str:
    return quote(value, safe="")
