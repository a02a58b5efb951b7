"""Add an entry to a project's YAML by inserting text, so that all that was written stays."""

import json
import re
from collections.abc import Mapping

import yaml

Entry = Mapping[str, str | list[str]]

_LINE_END = re.compile(r"\r?\n|\Z")


def with_entry(text: str, section: str, name: str, entry: Entry) -> str:
    """The text with `name: entry` under a top-level key. The caller checks what it now means."""
    newline = "\r\n" if "\r\n" in text else "\n"
    root = yaml.compose(text, Loader=yaml.BaseLoader)
    pairs = root.value if root else []
    key, value = next(((k, v) for k, v in pairs if k.value == section), (None, None))
    in_flow = f"{json.dumps(name)}: {json.dumps(entry)}"
    if isinstance(value, yaml.MappingNode) and value.flow_style:
        return _first_in_braces(text, value, in_flow)
    if isinstance(root, yaml.MappingNode) and root.flow_style:
        return _first_in_braces(text, root, f'"{section}": {{{in_flow}}}')
    margin = pairs[0][0].start_mark.column if pairs else 0
    siblings = value.value if isinstance(value, yaml.MappingNode) else []
    indent = siblings[0][0].start_mark.column if siblings else margin + 2
    lines = [" " * indent + line for line in block(name, entry)]
    if key is None:
        ended = text if text.endswith("\n") or not text else text + newline
        return newline.join([ended, f"{' ' * margin}{section}:", *lines, ""])
    end = _LINE_END.search(text, key.end_mark.index)
    assert end
    return newline.join([text[: end.start()], *lines]) + (text[end.start() :] or newline)


def block(name: str, entry: Entry) -> list[str]:
    return [f"{scalar(name)}:", *(f"  {key}: {_value(value)}" for key, value in entry.items())]


def scalar(text: str) -> str:
    plain = re.fullmatch(r"[A-Za-z_][\w.]*", text) and text.lower() not in ("null", "true", "false")
    return text if plain else json.dumps(text, ensure_ascii=not text.isprintable())


def _value(value: str | list[str]) -> str:
    return scalar(value) if isinstance(value, str) else f"[{', '.join(map(scalar, value))}]"


def _first_in_braces(text: str, mapping: yaml.Node, entry: str) -> str:
    at = text.index("{", mapping.start_mark.index) + 1
    return f"{text[:at]}{entry}{', ' if mapping.value else ''}{text[at:]}"
