"""Read fields, their types and alias filters from the metadata of indexes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

import pyarrow as pa

from seg_assets.core.errors import ConfigError
from seg_assets.sources.search.client import Json
from seg_assets.sources.search.queries import EVERYTHING, INTEGERS, all_of, any_of
from seg_assets.sql.types import INSTANT

_TYPES = {
    **dict.fromkeys(INTEGERS, pa.int64()),
    **dict.fromkeys(("double", "float", "half_float", "scaled_float"), pa.float64()),
    "unsigned_long": pa.decimal128(20, 0),
    "boolean": pa.bool_(),
    "date": INSTANT,
}
_DAY_FORMAT = re.compile(r"(strict_)?(date|year_month_day)|basic_date|[yuMd\-/. ]+")
_ISO_FORMATS = frozenset(
    ["", "epoch_millis", "yyyy-MM-dd"]
    + [strict + name for strict in ("", "strict_") for name in ("date", "date_optional_time")]
)
# With these, the index holds other values than the document does, or none.
_ALTERING = ("normalizer", "null_value", "script")


@dataclass(frozen=True)
class MappedField:
    """A field as one index maps it."""

    mapped: str
    """The mapping's name for its type, such as `keyword`."""
    type: pa.DataType
    exact: str | None
    """The field by which its values can be filtered and counted."""
    longest: int | None
    """The length above which values are not indexed."""
    is_iso: bool = False
    """Whether its date formats read ISO dates and milliseconds in the usual way."""


def fields_of(indexes: Json) -> dict[str, list[MappedField]]:
    """By dotted path, the different ways in which each field is mapped."""
    fields: dict[str, list[MappedField]] = {}
    custom_formats = set()
    for name, index in sorted(indexes.items()):
        source = index["mappings"].get("_source", {})
        if source.get("enabled") is False:
            raise ConfigError(
                f"index {name} keeps no `_source`, so its documents cannot be read. Leave it out.",
                "source.table",
            )
        specs = dict(_properties(index["mappings"], ""))
        copies = {target for spec in specs.values() for target in spec.get("copy_to", ())}
        for path, spec in specs.items():
            if _is_in_source(path, source):
                fields.setdefault(path, []).append(_field(path, spec, usable=path not in copies))
                if not _ISO_FORMATS.issuperset(spec.get("format", "").split("||")):
                    custom_formats.add(path)
    return {
        path: [
            replace(field, is_iso=path not in custom_formats) for field in dict.fromkeys(variants)
        ]
        for path, variants in fields.items()
    }


def has_unmapped(indexes: Json) -> bool:
    """Whether documents may have fields that no mapping lists."""
    mappings = [index["mappings"] for index in indexes.values()]
    return any(
        str(mapping.get("dynamic")).lower().startswith(("false", "runtime"))
        or mapping.get("enabled") is False
        for mapping in mappings
    )


def alias_filter(table: str, indexes: Json) -> Json:
    """A query for the documents that `table` names. A point in time may drop alias filters."""

    def is_named(name: str) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in table.split(","))

    unfiltered, filtered = [], []
    for name, index in indexes.items():
        filters = [
            a.get("filter") for alias, a in index.get("aliases", {}).items() if is_named(alias)
        ]
        if filters and all(filters) and not is_named(name):
            filtered.append(all_of({"term": {"_index": name}}, any_of(*filters)))
        else:
            unfiltered.append(name)
    return any_of({"terms": {"_index": unfiltered}}, *filtered) if filtered else EVERYTHING


def _properties(parent: Json, prefix: str) -> Iterator[tuple[str, Json]]:
    for name, spec in parent.get("properties", {}).items():
        if spec.get("type") != "alias":
            yield prefix + name, spec
        if spec.get("type", "object") == "object":
            yield from _properties(spec, f"{prefix}{name}.")


def _is_in_source(path: str, source: Json) -> bool:
    def listed(patterns: list[str]) -> bool:
        return any(fnmatchcase(path, p) or fnmatchcase(path, f"{p}.*") for p in patterns)

    includes = source.get("includes") or ["*"]
    included = listed(includes) or any(p.startswith(f"{path}.") for p in includes)
    return included and not listed(source.get("excludes", []))


def _field(path: str, spec: Json, *, usable: bool) -> MappedField:
    mapped = spec.get("type", "object")
    kind = _TYPES.get(mapped, pa.string())
    if mapped == "date" and all(map(_DAY_FORMAT.fullmatch, spec.get("format", "").split("||"))):
        kind = pa.date32()
    candidates = {path: spec} if mapped in (*_TYPES, "date_nanos", "keyword") else {}
    if kind == pa.string() and mapped != "date_nanos":
        subfields = spec.get("fields", {}).items()
        candidates |= {f"{path}.{name}": sub for name, sub in subfields if sub["type"] == "keyword"}
    for name, settings in candidates.items():
        searchable = settings.get("index") is not False and settings.get("doc_values") is not False
        if usable and searchable and not any(setting in settings for setting in _ALTERING):
            return MappedField(mapped, kind, name, int(settings.get("ignore_above", 0)) or None)
    return MappedField(mapped, kind, None, None)
