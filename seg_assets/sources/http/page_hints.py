"""What a page says about the other pages: that more follow, or how many rows there are in all.

APIs agree on no names for this, so the usual ones are looked for: in the headers, in the objects
that enclose the records, and in those objects' envelopes, such as `meta`. Never in a record.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from seg_assets.sources.http.json_paths import WHOLE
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
_ENTITY_KEY = re.compile(r"id|uuid|currency(code)?")
_AMOUNT = re.compile(r"amount|price|total|value|cost|quantity|qty|count|size|bytes")
_HEADER = re.compile(r"x-(?:wp-|pagination-)?(.+)", re.IGNORECASE)
_DIGITS = re.compile(r"[0-9]{1,18}")

BY_NUMBER = "{type: page} or {type: offset}, with the API's name for it in `param`"


@dataclass(frozen=True)
class NextPageSign:
    """A sign that another page follows."""

    place: str
    pagination: str = BY_NUMBER
    """The setting that would most likely lead to that page."""


@dataclass
class PageHints:
    """What one page states. Totals are by their place, such as "`meta.total` in the response"."""

    more: NextPageSign | None = None
    is_last: bool = False
    rows: dict[str, int] = field(default_factory=dict)
    pages: dict[str, int] = field(default_factory=dict)
    page_size: int | None = None


@dataclass(frozen=True)
class _Candidate:
    """A header, or a value outside the records, that may say something about the pages."""

    path: str
    name: str
    value: Any
    is_header: bool = False
    about_paging: bool = False
    """It stands in an envelope, or beside a page size or a position."""
    about_an_entity: bool = False
    """It stands beside an id or a currency, as the `total` of an order with its lines does."""

    @property
    def place(self) -> str:
        return f"the header {self.path}" if self.is_header else f"`{self.path}` in the response"


def hints_of(
    document: Any, headers: Mapping[str, str], path: str | None, records: list[Any]
) -> PageHints:
    """Collect the hints of one response. `path` leads to the `records` in the document."""
    if path == WHOLE:
        return PageHints()
    candidates = [*_around_records(document, path), *_in_headers(headers)]
    hints = _totals(candidates, records)
    flag: _Candidate | None = None
    pointer: NextPageSign | None = None
    has_no_next = is_flagged_last = False
    for candidate in candidates:
        name, value = candidate.name, candidate.value
        if isinstance(value, bool) and (_MORE.fullmatch(name) or _LAST.fullmatch(name)):
            if candidate.about_an_entity and _LAST.fullmatch(name):
                continue
            if value == bool(_MORE.fullmatch(name)):
                flag = flag or candidate
            else:
                is_flagged_last = True
        elif _MORE.fullmatch(name) and value in ("true", "1"):
            flag = flag or candidate
        elif _NEXT.fullmatch(name) or _is_bare_cursor(candidate):
            pointer = pointer or _pointer(candidate, candidate.path, value)
            has_no_next = has_no_next or not is_set(value)
    # Some APIs give a cursor on their last page too, for a later request to go on from.
    if flag or not is_flagged_last:
        hints.more = pointer or (_flagged(flag, candidates) if flag else None)
    hints.is_last = not hints.more and (is_flagged_last or has_no_next)
    return hints


def is_set(value: Any) -> bool:
    """Whether a JSON value is anything but null, false, empty or zero."""
    return bool(value) and not (isinstance(value, Number) and value == "0")


def _totals(candidates: list[_Candidate], records: list[Any]) -> PageHints:
    hints = PageHints()
    counts: dict[str, int] = {}
    for candidate in candidates:
        is_count = isinstance(candidate.value, str) and _DIGITS.fullmatch(candidate.value)
        if not is_count or candidate.about_an_entity:
            continue
        number = int(candidate.value)
        if _PAGE_SIZE.fullmatch(candidate.name):
            hints.page_size = number
        elif _PAGES.fullmatch(candidate.name):
            hints.pages[candidate.place] = number
        elif _ROWS.fullmatch(candidate.name):
            hints.rows[candidate.place] = number
        elif _PERHAPS_ROWS.fullmatch(candidate.name) and (
            candidate.about_paging or not _is_sum(number, records)
        ):
            totals = counts if candidate.name == "count" else hints.rows
            totals[candidate.place] = number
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
        except ArithmeticError:  # the field is not a number
            continue
    return False


def _is_bare_cursor(candidate: _Candidate) -> bool:
    """Whether it is a cursor as Airtable and Reddit name one. Others echo the request there."""
    is_text = (
        type(candidate.value) is str
        and re.fullmatch(r"[A-Za-z][\w/-]+", candidate.value) is not None
    )
    return is_text and candidate.path in ("offset", "data.after")


def _pointer(candidate: _Candidate, path: str, value: Any) -> NextPageSign | None:
    """The sign that a link, a cursor or a number of the next page gives, if it is set."""
    if isinstance(value, dict):
        inner = (_pointer(candidate, f"{path}.{key}", inside) for key, inside in value.items())
        return next(filter(None, inner), None)
    if not is_set(value) or value == "-1":
        return None
    if candidate.is_header or isinstance(value, Number | bool):
        return NextPageSign(candidate.place)
    if isinstance(value, str) and value.startswith(("http://", "https://", "/", "?")):
        return NextPageSign(candidate.place, f'{{type: next_link, path: "{path}"}}')
    return NextPageSign(candidate.place, _by_cursor(path))


def _flagged(flag: _Candidate, candidates: list[_Candidate]) -> NextPageSign:
    """The sign that a flag such as `has_more` gives, with the cursor beside it if there is one."""
    if flag.is_header:
        return NextPageSign(flag.place)
    has_more = f', has_more: "{flag.path}"' if flag.value else ""
    for candidate in candidates:
        if (
            candidate.name in ("endcursor", "cursor", "after")
            and not candidate.is_header
            and candidate.value
        ):
            return NextPageSign(flag.place, _by_cursor(candidate.path, has_more))
    return NextPageSign(flag.place, f"{{type: page{has_more}}}, or the type offset or cursor")


def _by_cursor(path: str, extra_keys: str = "") -> str:
    return f'{{type: cursor, path: "{path}"{extra_keys}}}, with the API\'s name for it in `param`'


def _around_records(document: Any, path: str | None, prefix: str = "") -> Iterator[_Candidate]:
    if path is None or not isinstance(document, dict):
        return
    step = max((key for key in document if f"{path}.".startswith(f"{key}.")), key=len, default="")
    if step == path and isinstance(document.get(step), dict):
        # The response is one record, and no list that a number could count.
        candidates = _in_object(document, prefix, step)
        yield from (
            candidate for candidate in candidates if not isinstance(candidate.value, Number)
        )
        return
    yield from _in_object(document, prefix, step)
    yield from _around_records(document.get(step), path[len(step) + 1 :], f"{prefix}{step}.")


def _in_object(
    keys: dict[str, Any], prefix: str, skipped: str | None, *, is_envelope: bool = False
) -> Iterator[_Candidate]:
    names = {key: _normalized(key) for key in keys if key != skipped}
    about_paging = is_envelope or any(
        _PAGE_SIZE.fullmatch(name) or _POSITION.fullmatch(name) for name in names.values()
    )
    about_an_entity = not about_paging and any(map(_ENTITY_KEY.fullmatch, names.values()))
    for key, name in names.items():
        if isinstance(keys[key], dict) and _ENVELOPE.fullmatch(name):
            yield from _in_object(keys[key], f"{prefix}{key}.", None, is_envelope=True)
        else:
            yield _Candidate(prefix + key, name, keys[key], False, about_paging, about_an_entity)


def _in_headers(headers: Mapping[str, str]) -> Iterator[_Candidate]:
    for header, value in headers.items():
        if match := _HEADER.fullmatch(header):
            yield _Candidate(header, _normalized(match[1]), value.strip(), True, about_paging=True)
        elif header.lower() == "content-range" and not value.startswith("bytes"):
            yield _Candidate(header, "totalcount", value.rpartition("/")[2], True)


def _normalized(name: str) -> str:
    return re.sub(r"[^a-z]", "", name.lower())
