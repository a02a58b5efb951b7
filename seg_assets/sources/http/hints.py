"""What a page says about the other pages: that more follow, or how many rows there are in all.

APIs agree on no names for this, so the usual ones are looked for: in the headers, in the objects
that enclose the records, and in those objects' envelopes, such as `meta`. Never in a record.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from seg_assets.sources.http.paths import WHOLE
from seg_assets.sources.json_text import Number

# Each pattern matches a name in lower case, with nothing but its letters.
_ENVELOPE = re.compile(
    r"(response|search)?meta(data)?|links|paging|pagination|pager|page|(page|result)?info|cursor"
)
_MORE = re.compile(r"has(more|next)(pages?|results|items|data)?|more(results|records)?|istruncated")
_LAST = re.compile(r"done|(is)?last(page)?|endofstream")
_NEXT = re.compile(
    r"(odata)?next(page|records)?(cursor|token|link|ur[li]|offset|key)?|continuation(token)?"
)
_ROWS = re.compile(
    r"(odata|inline)count|total(count|results|items|records|rows|elements|entries|hits)(count)?"
    r"|recordstotal|numfound|nbhits"
)
_PERHAPS_ROWS = re.compile(r"total|count|totalsize")
_PAGES = re.compile(r"total(pages|pagecount)|(num|nb|numberof)?pages|pages?count|lastpage")
_PAGE_SIZE = re.compile(r"limit|(items|results)?perpage|pagesize|maxresults")
_POSITION = re.compile(r"(current)?page(number)?|offset|skip|start(at|index)?|next|previous")
_OF_A_THING = re.compile(r"id|uuid|currency(code)?")
_AMOUNT = re.compile(r"amount|price|total|value|cost|quantity|qty|count|size|bytes")
_HEADER = re.compile(r"x-(?:wp-|pagination-)?(.+)", re.IGNORECASE)
_DIGITS = re.compile(r"[0-9]{1,18}")

BY_NUMBER = "{type: page} or {type: offset}, with the API's name for it in `param`"


@dataclass(frozen=True)
class More:
    """A sign that another page follows."""

    place: str
    pagination: str = BY_NUMBER
    """The setting that would most likely lead to that page."""


@dataclass
class Hints:
    """What one page states. Totals are by their place, such as "`meta.total` in the response"."""

    more: More | None = None
    is_last: bool = False
    rows: dict[str, int] = field(default_factory=dict)
    pages: dict[str, int] = field(default_factory=dict)
    page_size: int | None = None


@dataclass(frozen=True)
class _Field:
    path: str
    name: str
    value: Any
    is_header: bool = False
    about_paging: bool = False
    """It stands in an envelope, or beside a page size or a position."""
    about_a_thing: bool = False
    """It stands beside an id or a currency, as the `total` of an order with its lines does."""

    @property
    def place(self) -> str:
        return f"the header {self.path}" if self.is_header else f"`{self.path}` in the response"


def hints_of(
    document: Any, headers: Mapping[str, str], path: str | None, records: list[Any]
) -> Hints:
    """`path` leads to the `records` in the document."""
    if path == WHOLE:
        return Hints()
    fields = [*_around_records(document, path), *_of_headers(headers)]
    hints = _totals(fields, records)
    flag: _Field | None = None
    pointer: More | None = None
    has_no_next = is_flagged_last = False
    for own in fields:
        name, value = own.name, own.value
        if isinstance(value, bool) and (_MORE.fullmatch(name) or _LAST.fullmatch(name)):
            if own.about_a_thing and _LAST.fullmatch(name):
                continue
            if value == bool(_MORE.fullmatch(name)):
                flag = flag or own
            else:
                is_flagged_last = True
        elif _MORE.fullmatch(name) and value in ("true", "1"):
            flag = flag or own
        elif _NEXT.fullmatch(name) or _is_bare_cursor(own):
            pointer = pointer or _pointer(own, own.path, value)
            has_no_next = has_no_next or not is_set(value)
    # Some APIs give a cursor on their last page too, for a later request to go on from.
    if flag or not is_flagged_last:
        hints.more = pointer or (_flagged(flag, fields) if flag else None)
    hints.is_last = not hints.more and (is_flagged_last or has_no_next)
    return hints


def is_set(value: Any) -> bool:
    """Whether a JSON value is anything but null, false, empty or zero."""
    return bool(value) and not (isinstance(value, Number) and value == "0")


def _totals(fields: list[_Field], records: list[Any]) -> Hints:
    hints = Hints()
    counts: dict[str, int] = {}
    for own in fields:
        if not (isinstance(own.value, str) and _DIGITS.fullmatch(own.value)) or own.about_a_thing:
            continue
        number = int(own.value)
        if _PAGE_SIZE.fullmatch(own.name):
            hints.page_size = number
        elif _PAGES.fullmatch(own.name):
            hints.pages[own.place] = number
        elif _ROWS.fullmatch(own.name):
            hints.rows[own.place] = number
        elif _PERHAPS_ROWS.fullmatch(own.name) and (
            own.about_paging or not _is_sum(number, records)
        ):
            totals = counts if own.name == "count" else hints.rows
            totals[own.place] = number
    # Beside a total, `count` is the size of the page, or the size that was asked for.
    hints.rows = hints.rows or counts
    return hints


def _is_sum(number: int, records: list[Any]) -> bool:
    """Whether the number adds up an amount of the records, and so does not count them."""
    first = records[0] if records and isinstance(records[0], dict) else {}
    for key in filter(lambda key: _AMOUNT.search(key.lower()), first):
        values = (record.get(key) for record in records if isinstance(record, dict))
        try:
            if sum(Decimal(value) for value in values if isinstance(value, str)) == number:
                return True
        except ArithmeticError:  # the field holds words
            continue
    return False


def _is_bare_cursor(own: _Field) -> bool:
    """Airtable and Reddit give a cursor these names. Elsewhere they repeat what was asked for."""
    is_text = type(own.value) is str and re.fullmatch(r"[A-Za-z][\w/-]+", own.value) is not None
    return is_text and own.path in ("offset", "data.after")


def _pointer(own: _Field, path: str, value: Any) -> More | None:
    """The sign that a link, a cursor or a number of the next page gives, if it is set."""
    if isinstance(value, dict):
        inner = (_pointer(own, f"{path}.{key}", inside) for key, inside in value.items())
        return next(filter(None, inner), None)
    if not is_set(value) or value == "-1":
        return None
    if own.is_header or isinstance(value, Number | bool):
        return More(own.place)
    if isinstance(value, str) and value.startswith(("http://", "https://", "/", "?")):
        return More(own.place, f'{{type: next_link, path: "{path}"}}')
    return More(own.place, _by_cursor(path))


def _flagged(flag: _Field, fields: list[_Field]) -> More:
    if flag.is_header:
        return More(flag.place)
    has_more = f', has_more: "{flag.path}"' if flag.value else ""
    for own in fields:
        if own.name in ("endcursor", "cursor", "after") and not own.is_header and own.value:
            return More(flag.place, _by_cursor(own.path, has_more))
    return More(flag.place, f"{{type: page{has_more}}}, or the type offset or cursor")


def _by_cursor(path: str, further: str = "") -> str:
    return f'{{type: cursor, path: "{path}"{further}}}, with the API\'s name for it in `param`'


def _around_records(document: Any, path: str | None, prefix: str = "") -> Iterator[_Field]:
    if path is None or not isinstance(document, dict):
        return
    step = max((key for key in document if f"{path}.".startswith(f"{key}.")), key=len, default="")
    if step == path and isinstance(document.get(step), dict):
        # The response is one record, and no list that a number could count.
        fields = _of_object(document, prefix, step)
        yield from (own for own in fields if not isinstance(own.value, Number))
        return
    yield from _of_object(document, prefix, step)
    yield from _around_records(document.get(step), path[len(step) + 1 :], f"{prefix}{step}.")


def _of_object(
    keys: dict[str, Any], prefix: str, skipped: str | None, *, is_envelope: bool = False
) -> Iterator[_Field]:
    names = {key: _letters(key) for key in keys if key != skipped}
    about_paging = is_envelope or any(
        _PAGE_SIZE.fullmatch(name) or _POSITION.fullmatch(name) for name in names.values()
    )
    about_a_thing = not about_paging and any(map(_OF_A_THING.fullmatch, names.values()))
    for key, name in names.items():
        if isinstance(keys[key], dict) and _ENVELOPE.fullmatch(name):
            yield from _of_object(keys[key], f"{prefix}{key}.", None, is_envelope=True)
        else:
            yield _Field(prefix + key, name, keys[key], False, about_paging, about_a_thing)


def _of_headers(headers: Mapping[str, str]) -> Iterator[_Field]:
    for header, value in headers.items():
        if own := _HEADER.fullmatch(header):
            yield _Field(header, _letters(own[1]), value.strip(), True, about_paging=True)
        elif header.lower() == "content-range" and not value.startswith("bytes"):
            yield _Field(header, "totalcount", value.rpartition("/")[2], True)


def _letters(name: str) -> str:
    return re.sub(r"[^a-z]", "", name.lower())
