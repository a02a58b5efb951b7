"""Read the pages of one request, until the server shows that the list has ended.

A list that breaks off, or that would never end, is an error.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from seg_assets.core.errors import LoadError
from seg_assets.net.urls import follow, with_query
from seg_assets.sources.http.completeness import CompletenessCheck
from seg_assets.sources.http.json_paths import WHOLE, describe_keys, find, find_optional
from seg_assets.sources.http.page_hints import hints_of, is_set
from seg_assets.sources.http.settings import (
    Cursor,
    NextLink,
    Offset,
    OnePage,
    Page,
    Pagination,
    Request,
)
from seg_assets.sources.http.transport import ApiReply, excerpt
from seg_assets.sources.json_text import to_json

_LINK = re.compile(r"<([^<>]*)>([^<]*)")
_NEXT = re.compile(r""";\s*rel\s*=\s*(?:["'](?:[^"']*\s)?)?next(?![\w-])""", re.IGNORECASE)
_CREDENTIALS = "Check the credentials, and renew them if they have expired."
_ADVICE = {401: _CREDENTIALS, 403: _CREDENTIALS, 404: "Check `url` and `endpoint`."}
_PAST_THE_END = (400, 404)
_EQUAL_PAGES = 10
"""How many pages may hold equal records, where the server names each next page."""

Fetch = Callable[[str, Any], ApiReply]
"""Sends a URL and a body, and gives the final answer, which may be a refusal."""


def read_pages(request: Request, url: str, body: Any, fetch: Fetch) -> Iterator[list[Any]]:
    """Yield the records of each page."""
    if isinstance(request.pagination, OnePage):
        yield _records_of(fetch(url, body), request.records)
        return
    paging = request.pagination or NextLink()

    def fetch_page(position: Any) -> ApiReply:
        return fetch(*_page_request(paging, url, body, position))

    is_numbered = isinstance(paging, Page | Offset)
    position: Any = paging.start if isinstance(paging, Page | Offset) else None
    seen_positions: set[int] = set()
    seen_contents: Counter[int] = Counter()
    completeness, position_after_next = CompletenessCheck(request.pagination), None
    for number in range(1, paging.max_pages + 1):
        try:
            reply = fetch_page(position)
            fetch_next = partial(fetch_page, position_after_next)
            if number > 1 and _is_past_end(paging, reply, completeness, fetch_next):
                return
            records = _records_of(reply, request.records)
            next_position = _next_position(
                paging, reply, len(records), position, is_first=number == 1
            )
        except LoadError as error:
            if request.pagination is None and number == 1:
                raise
            raise LoadError(f"{_page_name(paging, number, position)}: {error}") from None
        hints = hints_of(reply.json, reply.headers, request.records, records)
        completeness.add(len(records), hints)
        if records and (number > 1 or next_position is not None):
            seen_contents[content := hash(repr(records))] += 1
            if seen_contents[content] > (1 if is_numbered else _EQUAL_PAGES):
                raise LoadError(
                    f"page {number} repeats the records of an earlier page. Check that the API "
                    "knows `pagination.param`. If it repeats its last page, set `has_more`."
                )
        stays_empty = next_position == position and not records and not paging.has_more
        if next_position is None or stays_empty:
            completeness.check_complete()
            yield records
            return
        yield records
        seen_positions.add(hash(repr(position)))
        if hash(repr(next_position)) in seen_positions:
            raise LoadError(
                f"page {number} leads back to a page that was read, so the pages would never "
                "end. Check `pagination`."
            )
        if is_numbered:
            position_after_next = next_position + (next_position - position)
        position = next_position
    raise LoadError(
        f"there are over {paging.max_pages:,} pages. Ask for larger ones, or raise "
        "`pagination.max_pages`."
    )


def _page_name(paging: Pagination, number: int, position: Any) -> str:
    """A page's name in a message. A cursor or a link is left out: it may hold a credential."""
    if isinstance(paging, Page | Offset):
        return f"page {number} ({paging.param}={position})"
    return f"page {number}"


def _is_past_end(
    paging: Pagination,
    reply: ApiReply,
    completeness: CompletenessCheck,
    fetch_next: Callable[[], ApiReply],
) -> bool:
    """Whether a refusal only says that the page before was the last."""
    if not isinstance(paging, Page | Offset) or reply.status not in _PAST_THE_END:
        return False
    if paging.has_more or completeness.promises_more():
        if shortfall := completeness.shortfall():
            raise LoadError(f"{reply.describe().rstrip('.')}. And {shortfall}")
        return False
    if completeness.states_the_end():
        return True
    # A page that fails in the middle has others after it.
    if fetch_next().status != reply.status:
        return False
    if completeness.ends_short() or reply.status == paging.end_status:
        return True
    raise LoadError(
        f"{reply.describe().rstrip('.')}. That may be the end of the list, or a failure or a limit "
        "in its middle. If this is how the API answers after its last page, set "
        f"`pagination.end_status: {reply.status}`."
    )


def _page_request(paging: Pagination, url: str, body: Any, position: Any) -> tuple[str, Any]:
    """The URL and the body that ask for the page at a position."""
    if position is None:
        return url, body
    if isinstance(paging, NextLink):
        return position, body
    if paging.in_body:
        return url, _with_key(body, paging.param, position)
    text = position if isinstance(position, str) else to_json(position)
    return with_query(url, {paging.param: text}), body


def _with_key(body: Any, path: str, value: Any) -> dict[str, Any]:
    keys = dict(body) if isinstance(body, Mapping) else {}
    key, _, rest = path.partition(".")
    return keys | {key: _with_key(keys.get(key), rest, value) if rest else value}


def _records_of(reply: ApiReply, path: str | None) -> list[Any]:
    if not reply.ok:
        advice = _ADVICE.get(reply.status, "Check the request against the API's manual.")
        raise LoadError(f"{reply.describe().rstrip('.')}. {advice}")
    return [] if reply.status == 204 else _records(reply.json, path)


def _records(document: Any, path: str | None) -> list[Any]:
    if path is None and not isinstance(document, list):
        raise LoadError(
            f"the response is not a list. {describe_keys(document)} Name the one with the rows in "
            '`records`, or set `records: "."` to load the response as one row.'
        )
    # Some APIs, and all that speak GraphQL, report a failure under status 200.
    envelope = document if isinstance(document, dict) and path != WHOLE else {}
    for key in {"error", "errors"} - {(path or "").partition(".")[0]}:
        if isinstance(failure := envelope.get(key), dict | list) and failure:
            raise LoadError(f"the response reports a failure: {excerpt(to_json(failure))}")
    records = find(document, path or WHOLE, "records")
    if not records and is_set(failure := envelope.get("error")):
        raise LoadError(f"the response reports a failure: {excerpt(to_json(failure))}")
    if isinstance(records, list):
        return records
    if not isinstance(records, dict | None):
        raise LoadError(f"`{path}` is one value in the response, not a list. Check `records`.")
    return [] if records is None else [records]


def _next_position(
    paging: Pagination, reply: ApiReply, rows: int, position: Any, *, is_first: bool
) -> Any:
    """The next page's link, cursor or number, or None after the last page."""
    if reply.status == 204:
        return None
    if paging.has_more and not is_set(find(reply.json, paging.has_more, "pagination.has_more")):
        return None
    if isinstance(paging, Page | Offset):
        step = 1 if isinstance(paging, Page) else rows
        return position + step if rows or paging.has_more else None
    if paging.path:
        pointer = find_optional(reply.json, paging.path, "pagination.path", check_spelling=is_first)
    else:
        links = _LINK.findall(reply.headers.get("Link", ""))
        pointer = next((link for link, rest in links if _NEXT.search(rest)), None)
    if not is_set(pointer):
        if paging.has_more:
            raise LoadError(
                f"`{paging.has_more}` says that there is more, but the response does not say "
                "where. Check `pagination.path`."
            )
        return None
    if isinstance(paging, Cursor):
        return pointer
    if not isinstance(pointer, str):
        raise LoadError(
            f"`{paging.path}` is not a link. {describe_keys(pointer)} Check `pagination.path`."
        )
    return follow(reply.url, pointer, "the link to the next page")
