"""The rows of a JSON API, for one account and one window at a time."""

from itertools import starmap
from typing import Any

from seg_assets.core.errors import LoadError
from seg_assets.core.segment_info import SegmentInfo
from seg_assets.sources.batch import of_pages
from seg_assets.sources.feed import FeedContext, Sink
from seg_assets.sources.http.client import ApiClient
from seg_assets.sources.http.placeholders import check_window, placeholders_of
from seg_assets.sources.http.settings import Request


class HttpFeed:
    """The feed of an API: each read requests all pages of one account and window."""

    portable = False

    def __init__(self, request: Request, context: FeedContext) -> None:
        self._request = request
        self.spare = context.workers // 2 + 1  # so that no turn is lost while a page is parsed
        self._client = ApiClient(request, context)

    def read(self, segment: SegmentInfo, sink: Sink) -> None:
        check_window(self._request, segment)
        pages = self._client.pages(placeholders_of(segment), sink.pause)
        try:
            for batch in of_pages(starmap(_objects, enumerate(pages, 1))):
                sink.emit(batch)
        except RecursionError:
            raise LoadError("a record is nested too deeply to read. Check `records`.") from None

    def close(self) -> None:
        self._client.close()


def _objects(page: int, records: list[Any]) -> list[Any]:
    if set(map(type, records)) - {dict}:
        raise LoadError(
            f"a record on page {page} is not a JSON object, so it has no columns. Check `records`."
        )
    return records
