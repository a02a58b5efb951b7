"""Check that a paginated list was read whole, against the totals that the API states."""

from seg_assets.core.errors import LoadError
from seg_assets.sources.http.page_hints import BY_NUMBER, PageHints
from seg_assets.sources.http.settings import Offset, Page, Pagination

_ONE_PAGE_ADVICE = "If this one response is all that you want, set `pagination: none`."


class CompletenessCheck:
    """The rows and pages that were read, and the totals that those pages gave.

    Of each total the lowest value counts, so a list may grow or shrink while it is read.
    """

    def __init__(self, paging: Pagination | None) -> None:
        self._paging = paging
        self._page_sizes: list[int] = []
        self._last_hints = PageHints()
        self._stated_rows: dict[str, int] = {}
        self._stated_pages: dict[str, int] = {}

    def add(self, rows: int, hints: PageHints) -> None:
        """Record a page, with its number of rows and what it says about the other pages."""
        if not self._page_sizes:
            self._stated_rows, self._stated_pages = dict(hints.rows), dict(hints.pages)
        for lowest, latest in ((self._stated_rows, hints.rows), (self._stated_pages, hints.pages)):
            for place in lowest.keys() & latest.keys():
                # Past the end of a list, many APIs give a total of zero.
                if rows or latest[place]:
                    lowest[place] = min(lowest[place], latest[place])
        self._page_sizes.append(rows)
        self._last_hints = hints

    def check_complete(self) -> None:
        """After the last page, refuse to take a part of the list for all of it."""
        paging, more = self._paging, self._last_hints.more
        # An empty page ends numbered pages whatever it says, and `has_more` outranks our guess.
        is_settled = isinstance(paging, Page | Offset) or (paging and paging.has_more)
        if more and len(self._page_sizes) == 1 and not is_settled:
            raise LoadError(
                f"{more.place} says that more pages follow. "
                f"{'Correct' if paging else 'Add'} `pagination`: try {more.pagination}. "
                f"{_ONE_PAGE_ADVICE}"
            )
        if shortfall := self.shortfall():
            raise LoadError(shortfall)

    def promises_more(self) -> bool:
        """Whether the pages so far have said that there is another."""
        has_grown = self._checks_totals and self._missing(
            self._last_hints.rows, self._last_hints.pages
        )
        if has_grown or self.shortfall():
            return True
        return bool(self._last_hints.more) and not self._has_reached_total()

    def states_the_end(self) -> bool:
        """Whether the pages so far have said that there is no other."""
        return self._last_hints.is_last or self._has_reached_total()

    def ends_short(self) -> bool:
        """Whether the latest page has fewer rows than a full one."""
        *earlier, latest = self._page_sizes
        if earlier:
            return latest < min(earlier)
        return latest < (self._last_hints.page_size or 0)

    def _has_reached_total(self) -> bool:
        if self.shortfall() or not self._checks_totals:
            return False
        for place, total in self._stated_rows.items():
            # A number that is no higher than a page's size may count that page alone.
            if total > max(self._page_sizes) or (
                total == sum(self._page_sizes) and "total" in place.lower()
            ):
                return True
        return len(self._page_sizes) in self._last_hints.pages.values()

    @property
    def _checks_totals(self) -> bool:
        paging = self._paging
        starts_late = isinstance(paging, Page | Offset) and paging.start > 1
        return paging is None or (paging.check_total and not starts_late)

    def shortfall(self) -> str | None:
        """The message for a stated total that has not been reached, or else None."""
        missing = self._checks_totals and self._missing(self._stated_rows, self._stated_pages)
        return f"{missing}. {self._advice()}" if missing else None

    def _missing(self, stated_rows: dict[str, int], stated_pages: dict[str, int]) -> str | None:
        rows = sum(self._page_sizes)
        for place, total in stated_rows.items():
            if rows < total:
                return f"{place} says that there are {total:,} rows, but {rows:,} came"
        # Numbered pages end with an empty one, which is none of the list's. An empty list has one.
        is_past_end = isinstance(self._paging, Page | Offset) and not self._page_sizes[-1]
        pages = max(len(self._page_sizes) - is_past_end, 1)
        for place, total in stated_pages.items():
            if pages < total:
                return f"{place} says that there are {total:,} pages, but {pages:,} came"
        return None

    def _advice(self) -> str:
        paging = self._paging
        if paging is None and len(self._page_sizes) == 1:
            return f"Add `pagination`: try {BY_NUMBER}. {_ONE_PAGE_ADVICE}"
        check = "Check `pagination`, and whether the API limits how far a list can be read."
        if isinstance(paging, Page | Offset) and paging.start:
            check = f"If the API counts from 0, set `pagination.start: 0`. {check}"
        return f"{check} If that total is only an estimate, set `pagination.check_total: false`."
