"""Interpret file names: the format, whether a file is selected, and which file it replaces."""

import fnmatch
import re
from collections.abc import Callable, Iterable, Sequence

from seg_assets.sources.files.options import Format

COMPRESSIONS = (".gz", ".bz2", ".zst", ".xz", ".zip")

_FORMATS: dict[str, Format] = {
    **dict.fromkeys(("csv", "txt"), "csv"),
    **dict.fromkeys(("tsv", "tab"), "tsv"),
    **dict.fromkeys(("parquet", "pq"), "parquet"),
    **dict.fromkeys(("jsonl", "ndjson", "json"), "jsonl"),
    **dict.fromkeys(("xlsx", "xlsm", "xlsb", "xls", "ods"), "excel"),
}
# Hidden files, lock files, markers such as _SUCCESS, and uploads that are still under way.
_NOT_DATA = re.compile(
    r"(^|/)(\.|~\$|_[^/]*/|_[^./]*$)|\.(tmp|temp|part|partial|filepart|crdownload)$", re.IGNORECASE
)
_REGEX_SIGN = re.compile(r"\.[*+]|[\\|]|^\^|\$$|[.\])]\{\d|\]\+|\)[?+]|\(\?")
_GLOB_STAR = re.compile(r"(?<![.\])])(?<!\\.)\*")


def compression_of(name: str) -> str:
    return next((suffix for suffix in COMPRESSIONS if name.lower().endswith(suffix)), "")


def format_of(name: str) -> Format | None:
    """The format that a name's suffix stands for. A compressed file with no other is CSV."""
    compression = compression_of(name)
    by_suffix = _FORMATS.get(name.lower().removesuffix(compression).rpartition(".")[2])
    return by_suffix or ("csv" if compression else None)


def is_data(name: str) -> bool:
    return not _NOT_DATA.search(name)


def has_wildcard(path: str) -> bool:
    return any(sign in path for sign in "*?[")


def path_matcher(pattern: str) -> Callable[[str], object]:
    """A test of paths against a glob, in which `*` stays within a folder and `**` does not."""
    parts = []
    for step in pattern.split("/"):
        inner = fnmatch.translate(step).removeprefix("(?s:").rpartition(")")[0]
        parts.append("(?:.*/)?" if step == "**" else f"{inner.replace('.*', '[^/]*')}/")
    glob = re.compile("".join(parts), re.DOTALL)
    return lambda name: glob.fullmatch(f"{name}/")


def value_matcher(values: Sequence[str]) -> Callable[[str], bool]:
    """A test of paths against `values`: whole names, regular expressions or globs."""
    exact = set(values)
    patterns = [_pattern(value) for value in values if has_wildcard(value) or _is_regex(value)]

    def matches(path: str) -> bool:
        names = {path, path.rpartition("/")[2]}
        return not exact.isdisjoint(names) or any(p.fullmatch(n) for p in patterns for n in names)

    return matches


def versions(names: Iterable[str], replace_by: str) -> list[list[str]]:
    """Group the names by what `replace_by` captures, the latest first: v10, v2, no version."""
    pattern = re.compile(replace_by)
    groups: dict[object, list[str]] = {}
    for name in names:
        if match := pattern.search(name.rpartition("/")[2]) or pattern.search(name):
            groups.setdefault(match.groups(), []).append(name)
    return [sorted(g, key=_version, reverse=True) for g in groups.values() if len(g) > 1]


def natural(name: str) -> tuple[list[str | int], str]:
    """A sort key by which 2 comes before 10, and no two names tie."""
    parts = re.split(r"([0-9]{1,30})", name)
    return [int(part) if at % 2 else part for at, part in enumerate(parts)], name


def _version(path: str) -> tuple[list[str | int], str]:
    name = path.rpartition("/")[2]
    stem = name[: len(name) - len(compression_of(name))].rpartition(".")[0] or name
    return natural(stem.lower())[0], path


def _is_regex(value: str) -> bool:
    if not _REGEX_SIGN.search(value) or _GLOB_STAR.search(value):
        return False
    try:
        re.compile(value)
    except re.error:
        return False
    return True


def _pattern(value: str) -> re.Pattern[str]:
    return re.compile(value if _is_regex(value) else fnmatch.translate(value))


def names_one_file(path: str) -> bool:
    """Whether a path is spelled as one file. Definitions load without touching a source."""
    return not ("*" in path or "?" in path) and format_of(path) is not None
