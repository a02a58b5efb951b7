"""Read `orders+` as a table and all below it, and `+report` as one and all above it."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

Graph = Mapping[str, Collection[str]]


def bare(selectors: Sequence[str]) -> list[str]:
    """The names without their plus signs."""
    return [selector.removeprefix("+").removesuffix("+") or selector for selector in selectors]


def reached(selector: str, tables: Collection[str], upstream: Graph) -> set[str]:
    """The tables that a selector names, and those that its plus signs add."""
    found = set(tables)
    if selector.startswith("+"):
        found |= _closure(tables, upstream)
    if selector.endswith("+"):
        downstream = defaultdict(list)
        for name, inputs in upstream.items():
            for each in inputs:
                downstream[each].append(name)
        found |= _closure(tables, downstream)
    return found


def _closure(start: Collection[str], graph: Graph) -> set[str]:
    found, latest = set(start), set(start)
    while latest := {other for name in latest for other in graph.get(name, ())} - found:
        found |= latest
    return found
