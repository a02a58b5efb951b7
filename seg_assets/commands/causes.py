"""Word a run's failures for people, so that each distinct cause appears once, and whole.

Each of a run's events carries a complete error, for programs. So one cause may come with every
retry, with every segment that it fails, and again at the end of the table's error.
"""

import re
from collections.abc import Iterable, Sequence

from seg_assets.pipeline.reports import SegmentRun, SegmentStatus, some

_SAME = "the same error as above"


def keys_by_error(segments: Iterable[SegmentRun | SegmentStatus]) -> dict[str, list[str]]:
    """The keys of the failed segments, grouped by their error."""
    keys: dict[str, list[str]] = {}
    for segment in segments:
        if segment.error:
            keys.setdefault(segment.error, []).append(segment.key)
    return keys


class CauseLog:
    """Remembers which causes have been shown, and words later failures without them."""

    def __init__(self) -> None:
        self._retried: set[str] = set()
        self._segment_errors: set[str] = set()
        self._segment_by_line: dict[str, tuple[str, str]] = {}
        """For each line of a segment's error, the table and key with which it was first shown."""
        self._table_by_cause: dict[str, str] = {}

    def of_retry(self, seconds: float, error: str) -> str:
        cause = error.rstrip(".")
        is_new = cause not in self._retried
        self._retried.add(cause)
        return f"trying again in {seconds:.1f} s" + (f": {error}" if is_new else "")

    def has_shown(self, segment_error: str) -> bool:
        return all(line in self._segment_by_line for line in segment_error.split("\n"))

    def of_segments(self, table: str, keys: Sequence[str], error: str) -> str:
        """Say that these segments failed, with as much of their error as is new."""
        lines = error.split("\n")
        if self.has_shown(error):
            first_table, first_key = self._segment_by_line[lines[0]]
            if (first_table, first_key) == (table, keys[0]):  # the table has started over
                return f"{some(keys)} failed again for the same reason"
            first = first_key if first_table == table else f"{first_key} of {first_table}"
            return f"{some(keys)} failed for the same reason as {first}"
        # A segment of several files or accounts has a line for each one that failed.
        cause = "\n".join(line for line in lines if line not in self._segment_errors)
        self._segment_errors.add(error)
        for line in lines:
            self._segment_by_line.setdefault(line, (table, keys[0]))
        cause = self._without_retried(cause)
        if len(keys) == 1 and cause.startswith((f"{keys[0]},", f"{keys[0]}:")):
            return cause
        return f"{some(keys)} failed: {cause}"

    def of_table(self, table: str, error: str) -> str:
        """A table's error, without the causes that have been shown."""
        if (summary := self.without_segment_errors(error)) != error:
            return summary
        first = self._table_by_cause.setdefault(error.removeprefix(f"{table}: "), table)
        if first != table:
            return f"{table}: failed for the same reason as {first}."
        return self._without_retried(error)

    def without_segment_errors(self, error: str) -> str:
        """Cut from a table's error the segment's error that follows its first sentence."""
        first_line, *more = error.split("\n")
        for separator in re.finditer(r"[.:] ", first_line):
            if (quoted := first_line[separator.end() :]) in self._segment_by_line:
                summary = first_line[: separator.start()]
                if separator[0] == ": ":  # the segment's key comes before its error
                    summary = summary.rpartition(". ")[0]
                if not summary:  # the table has failed as a whole, as a segment did before
                    return first_line.removesuffix(quoted) + _SAME + "."
                rest = [line for line in more if line not in self._segment_by_line]
                return "\n".join([f"{summary}.", *rest])
        return error

    def _without_retried(self, error: str) -> str:
        for cause in self._retried:
            if cause in error:
                whole = rf"(?m)(?:^|(?<=[.:] )){re.escape(cause)}(?=\. |\.?$)"
                error = re.sub(whole, _SAME, error)
        return error
