"""The settings of a JSON API."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from seg_assets.core.settings import Settings, code
from seg_assets.core.table_kinds import FEEDS
from seg_assets.sources.base import Source

_SECONDS = {"second": 1, "minute": 60, "hour": 3600}

Text = Annotated[str, Field(min_length=1)]
Word = Annotated[str, BeforeValidator(lambda v: str(v).lower() if isinstance(v, bool) else v)]


class OAuth(Settings):
    """OAuth 2 credentials. All are optional: a connection and an account may each give some."""

    token_url: str | None = None
    client_id: str | None = None
    client_secret: str | None = Field(default=None, repr=False)
    refresh_token: str | None = Field(default=None, repr=False)
    scope: str | None = None


class HttpAccess(Settings):
    """What a connection, or one of its accounts, adds to each request."""

    token: str | None = Field(default=None, repr=False)
    headers: Mapping[str, Word] = Field(default={}, repr=False)
    params: Mapping[str, Word] = Field(default={}, repr=False)
    oauth: OAuth | None = Field(default=None, repr=False)
    timeout: float = Field(default=60, gt=0, le=3600)


class _Pagination(Settings):
    has_more: Text | None = None
    max_pages: int = Field(default=10_000, ge=1, le=10_000_000)
    check_total: bool = True
    """Whether fewer rows or pages than the API states are an error."""


class NextLink(_Pagination):
    """Pagination in which each response links to the next page."""

    type: Literal["next_link"] = "next_link"
    path: Text | None = None
    """The path of the link in the response. Without it, the link is in the Link header."""


class Cursor(_Pagination):
    """Pagination in which each response has a cursor, which the next request sends."""

    type: Literal["cursor"] = "cursor"
    path: Text
    param: Text = "cursor"
    in_body: bool = False


class _Numbered(_Pagination):
    end_status: Literal[400, 404] | None = None
    """The status with which the API answers a request past its last page."""


class Page(_Numbered):
    """Pagination by page number."""

    type: Literal["page"] = "page"
    param: Text = "page"
    start: int = Field(default=1, ge=0)
    in_body: bool = False


class Offset(_Numbered):
    """Pagination by the number of records read so far."""

    type: Literal["offset"] = "offset"
    param: Text = "offset"
    start: int = Field(default=0, ge=0)
    in_body: bool = False


class OnePage(Settings):
    """No pagination: only the first response is read, whatever it says of further pages."""

    type: Literal["none"] = "none"


Pagination = NextLink | Cursor | Page | Offset


def seconds_apart(rate: str) -> float:
    """The seconds between requests at a rate such as 10/s."""
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) */ *([a-z]+)", rate.strip().lower())
    unit = next((name for name in _SECONDS if match and name.startswith(match[2])), None)
    if not (match and unit and float(match[1]) * 3600 >= _SECONDS[unit]):
        raise ValueError("write requests for a unit of time, such as 10/s, 300/min or 5000/h")
    return _SECONDS[unit] / float(match[1])


class Request(Settings):
    """A request to an endpoint, and how to find the records and the pages in its responses."""

    endpoint: str
    records: Text | None = None
    pagination: Annotated[Pagination | OnePage, Field(discriminator="type")] | None = None
    method: Literal["GET", "POST"] | None = None
    """POST if there is a body, and else GET."""
    body: Mapping[str, Any] | tuple[Any, ...] | None = Field(default=None, repr=False)
    rate_limit: str | None = None

    @field_validator("method", mode="before")
    @classmethod
    def _in_capitals(cls, method: Any) -> Any:
        return method.upper() if isinstance(method, str) else method

    @field_validator("pagination", mode="before")
    @classmethod
    def _has_a_type(cls, given: Any) -> Any:
        if isinstance(given, dict) and "type" not in given:
            raise ValueError("`type` is missing. Add one of cursor, next_link, page and offset")
        return {"type": given} if isinstance(given, str) else given

    @field_validator("rate_limit")
    @classmethod
    def _is_a_rate(cls, rate: str | None) -> str | None:
        if rate is not None:
            seconds_apart(rate)
        return rate

    @model_validator(mode="after")
    def _body_fits(self) -> Self:
        if self.method == "GET" and self.body is not None:
            raise ValueError("a GET request has no `body`. Use `method: POST`")
        if getattr(self.pagination, "in_body", False) and not isinstance(self.body, Mapping):
            raise ValueError("`in_body` needs a `body` with keys. Add one, such as `body: {}`")
        return self


class HttpSource(Request, Source):
    """An endpoint of a JSON API."""

    connection: str

    label: ClassVar = "an API"
    sign: ClassVar = "endpoint"
    kind: ClassVar = FEEDS
    badge: ClassVar = "api"
    consistency: ClassVar = "Each page at a moment of its own"
    tested_on: ClassVar = "An HTTP server on loopback; no public API"
    modes: ClassVar = ("auto", "accounts", "workflow_dates")

    def in_words(self) -> str:
        return f"{code(self.endpoint.partition('?')[0])} of the API {code(self.connection)}"
