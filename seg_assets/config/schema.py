"""The JSON Schema of `segments.yaml`: the models' own, widened to their short forms."""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from seg_assets.config.database import CHOSEN_BY_PATTERN
from seg_assets.config.project import Project
from seg_assets.config.table import Table, Transform
from seg_assets.modes.base import VENDOR_SPELLINGS, Mode

FILE_NAME = "segments.schema.json"
MODELINE = f"# yaml-language-server: $schema={FILE_NAME}\n"

_NULL = {"type": "null"}
_SHORT_FORMS = {"type": ["string", "number", "array"]}


def schema_text() -> str:
    schema = Project.model_json_schema(schema_generator=_AsWritten)
    _describe_shared_keys(schema["$defs"])
    return json.dumps({"$schema": _AsWritten.schema_dialect, **schema}, indent=2) + "\n"


def write_schema(folder: Path) -> None:
    """Write the schema into a project's folder, where `MODELINE` points."""
    (folder / FILE_NAME).write_text(schema_text(), encoding="utf-8")


class _AsWritten(GenerateJsonSchema):
    """Generates a schema for the YAML that users write, which is looser than the models."""

    def str_schema(self, schema: core_schema.StringSchema) -> JsonSchemaValue:
        """Text may be a number, since an editor takes 007 and 1.10 for numbers."""
        return {**super().str_schema(schema), "type": ["string", "number"]}

    def dict_schema(self, schema: core_schema.DictSchema) -> JsonSchemaValue:
        result = super().dict_schema(schema)
        for pattern, values in result.pop("patternProperties", {}).items():
            result |= {"propertyNames": {"pattern": pattern}, "additionalProperties": values}
        if result.get("additionalProperties") == {"type": "object", "additionalProperties": True}:
            result["additionalProperties"]["type"] = ["object", "null"]  # an account's bare name
        return result

    def tagged_union_schema(self, schema: core_schema.TaggedUnionSchema) -> JsonSchemaValue:
        """A union is `anyOf`, since several members may fit a block and the loader picks one."""
        members = [self.generate_inner(member) for member in schema["choices"].values()]
        if schema["discriminator"] == "type":
            members.append({"enum": list(schema["choices"])})
        return {"anyOf": members}

    def function_before_schema(
        self, schema: core_schema.BeforeValidatorFunctionSchema
    ) -> JsonSchemaValue:
        """A field with a before-validator also takes a short form: a word, a number or a list."""
        result = super().function_before_schema(schema)
        inner: Any = schema
        while inner["type"] == "function-before":
            inner = inner["schema"]
        if inner["type"] in ("model", "model-fields", "tagged-union"):
            return result
        if schema["schema"]["type"] in ("timedelta", "float"):
            return {"type": ["string", "number"]}
        return {"anyOf": [result, _SHORT_FORMS]}

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        result, model = super().model_schema(schema), schema["cls"]
        if issubclass(model, Mode):
            _add_aliases(result)
        elif issubclass(model, Project | Table):
            for key in result["properties"].keys() - result.get("required", ()):
                result["properties"][key] = {"anyOf": [result["properties"][key], _NULL]}
        return {"anyOf": [result, {"type": "string"}]} if model is Transform else result


def _describe_shared_keys(definitions: dict[str, Any]) -> None:
    """A database's `defaults` and `tables` have a table's keys, of which any may be left out."""

    def in_part(model: str, without: Collection[str] = ()) -> dict[str, Any]:
        keys = definitions[model]["properties"]
        optional = {key: {"anyOf": [keys[key], _NULL]} for key in keys if key not in without}
        return {"type": ["object", "null"], "properties": optional, "additionalProperties": False}

    table = in_part("Table")
    table["properties"]["source"] = in_part("DatabaseSource", CHOSEN_BY_PATTERN)
    table["properties"]["destination"] = in_part("Destination")
    definitions["DatabaseTable"] = {"description": "Any keys of a table.", **table}
    reference, keys = {"$ref": "#/$defs/DatabaseTable"}, definitions["Database"]["properties"]
    keys["defaults"] = reference
    keys["tables"] |= {"type": ["object", "null"], "additionalProperties": reference}


def _add_aliases(mode: dict[str, Any]) -> None:
    """Add the other spellings of a mode's keys to its schema."""
    keys, required = mode["properties"], mode.setdefault("required", [])
    if keys["type"]["const"] != "auto":
        required.append("type")
    for alias, key in VENDOR_SPELLINGS.items():
        if key in keys:
            keys[alias] = {**keys[key], "description": f"The same as `{key}`."}
        if key in required:
            required.remove(key)
            either = [{"required": [key]}, {"required": [alias]}]
            mode.setdefault("allOf", []).append({"anyOf": either})
