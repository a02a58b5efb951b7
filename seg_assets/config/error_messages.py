"""Turn pydantic's validation errors into messages that name the key and the way out."""

from collections.abc import Iterator
from typing import Any, get_args
from zoneinfo import available_timezones

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from seg_assets.config.project import Project
from seg_assets.config.table import Table
from seg_assets.core.errors import did_you_mean
from seg_assets.modes.base import VENDOR_SPELLINGS
from seg_assets.sources.registry import SOURCES

KeyPath = tuple[str, ...]
_MAX_MESSAGES = 10


def explain(error: ValidationError, data: Any, place: KeyPath = ()) -> list[tuple[KeyPath, str]]:
    """A message for each mistake in `data`, with the path of its key.

    `place` is where in a project the model belongs, if it was made on its own.
    """
    messages: dict[KeyPath, str] = {}
    # A misspelt key also leaves the right one missing, and the first is the better report.
    details = sorted(error.errors(), key=lambda detail: detail["type"] != "extra_forbidden")
    for detail in details:
        detail["loc"] = (*place, *detail["loc"])
        path = _written_path(detail["loc"], data)
        if not any(seen[: len(path)] == path for seen in messages):
            messages[path] = _message(detail, path)
    return list(messages.items())[:_MAX_MESSAGES]


def _written_path(location: tuple[int | str, ...], data: Any) -> KeyPath:
    """An error's location as the file spells it, without the names of union members."""
    path = []
    for step in location:
        if isinstance(data, list) and isinstance(step, int):
            path.append(str(step))
            data = data[step]
        elif isinstance(data, dict):
            name = next((k for k in data if step in (k, VENDOR_SPELLINGS.get(k))), None)
            if name is not None:
                path.append(name)
                data = data[name]
    return tuple(path)


def _message(detail: ErrorDetails, path: KeyPath) -> str:
    where = ".".join(path) or "the file"
    last, context = str(detail["loc"][-1]) if detail["loc"] else "", detail.get("ctx", {})
    match detail["type"]:
        case "extra_forbidden":
            keys = _valid_keys(detail["loc"][:-1])
            if parent := _right_parent(last, path[:-1]):
                advice = "Move it, or check the indentation."
                return f"{where}: `{last}` belongs under `{parent}`. {advice}"
            return f"{where}: unknown key `{path[-1]}`. {did_you_mean(last, keys)}"
        case "missing":
            return f"{where}: `{last}` is missing. Add it."
        case "union_tag_invalid":
            tags = context["expected_tags"].replace("'", "").split(", ")
            return f"{where}: unknown type `{context['tag']}`. {did_you_mean(context['tag'], tags)}"
        case "union_tag_not_found":
            return f"{where}: `type` is missing. Add it, such as `type: range`."
        case "string_pattern_mismatch":
            return (
                f"{where}: a name has up to 100 letters, digits and underscores, and does not "
                "start with a digit. Rename it; `source.table` holds the name in the source."
            )
        case "model_type" | "dict_type" | "model_attributes_type":
            return f"{where}: this should be keys with values. Check the indentation."
        case kind if kind.startswith("date_"):
            return f"{where}: this is not a date. Write it as 2024-12-31."
        case "tuple_type":
            return f"{where}: this should be a list, such as [a, b]."
        case "too_short" | "string_too_short":
            return f"{where}: this is empty. Fill it in."
        case "too_long":
            return f"{where}: this has more than {context['max_length']:,} entries. Use fewer."
        case "string_type":
            return f"{where}: this should be one value. If it is text, put quotes around it."
        case "int_parsing" | "int_type":
            return f"{where}: this should be a whole number, such as 1000."
        case "zoneinfo_str" | "zoneinfo_type":
            near = did_you_mean(str(detail["input"]), sorted(available_timezones()))
            return f"{where}: there is no such time zone. {near}"
        case _:
            text = detail["msg"].removeprefix("Value error, ").replace("Input", "this", 1)
            return f"{where}: {text}."


def _right_parent(key: str, parent: KeyPath) -> str | None:
    """The block of a table under which a wrongly indented key belongs, if any."""
    if parent[:1] != ("tables",):
        return None
    if len(parent) == 2 and any(key in source.model_fields for source in SOURCES):
        return "source"
    return parent[1] if len(parent) == 3 and key in Table.model_fields else None


def _valid_keys(location: tuple[int | str, ...]) -> list[str]:
    """The keys that the block at this location takes."""
    models: list[type[BaseModel]] = [Project]
    for step in location:
        fields = [m.model_fields[step] for m in models if step in m.model_fields]
        tagged = [m for m in models if step in (m.__name__, _tag(m))]
        if len(models) > 1 and tagged:
            models = tagged
        elif fields:
            models = [model for field in fields for model in _models_in(field.annotation)]
    return list(dict.fromkeys(name for model in models for name in model.model_fields))


def _tag(model: type[BaseModel]) -> Any:
    return model.model_fields["type"].default if "type" in model.model_fields else "dates"


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
