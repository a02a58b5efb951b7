"""The JSON Schema of `segments.yaml`: the models' own, widened to their short forms."""

import json
from pathlib import Path
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from seg_assets.config.project import Project
from seg_assets.config.table import Table, Transform
from seg_assets.modes.base import VENDOR_SPELLINGS, Mode

FILE_NAME = "segments.schema.json"
MODELINE = f"# yaml-language-server: $schema={FILE_NAME}\n"

_SHORT = {"type": ["string", "number", "array"]}


def schema_text() -> str:
    schema = Project.model_json_schema(schema_generator=_AsWritten)
    return json.dumps({"$schema": _AsWritten.schema_dialect, **schema}, indent=2) + "\n"


def write_schema(folder: Path) -> None:
    """Where `MODELINE` points."""
    (folder / FILE_NAME).write_text(schema_text(), encoding="utf-8")


class _AsWritten(GenerateJsonSchema):
    def str_schema(self, schema: core_schema.StringSchema) -> JsonSchemaValue:
        """An editor takes 007 and 1.10 for numbers, and the loader for text."""
        return {**super().str_schema(schema), "type": ["string", "number"]}

    def dict_schema(self, schema: core_schema.DictSchema) -> JsonSchemaValue:
        found = super().dict_schema(schema)
        for pattern, values in found.pop("patternProperties", {}).items():
            found |= {"propertyNames": {"pattern": pattern}, "additionalProperties": values}
        if found.get("additionalProperties") == {"type": "object", "additionalProperties": True}:
            found["additionalProperties"]["type"] = ["object", "null"]  # an account's bare name
        return found

    def tagged_union_schema(self, schema: core_schema.TaggedUnionSchema) -> JsonSchemaValue:
        """The loader picks one member where several would fit."""
        members = [self.generate_inner(member) for member in schema["choices"].values()]
        if schema["discriminator"] == "type":
            members.append({"enum": list(schema["choices"])})
        return {"anyOf": members}

    def function_before_schema(
        self, schema: core_schema.BeforeValidatorFunctionSchema
    ) -> JsonSchemaValue:
        """A validator that comes first takes a short form: a word, a number or a list."""
        found = super().function_before_schema(schema)
        if schema["schema"]["type"] in ("model", "model-fields", "tagged-union"):
            return found
        if schema["schema"]["type"] in ("timedelta", "float"):
            return {"type": ["string", "number"]}
        return {"anyOf": [found, _SHORT]}

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        found, model = super().model_schema(schema), schema["cls"]
        if issubclass(model, Mode):
            _respell(found)
        elif issubclass(model, Project | Table):
            for key in found["properties"].keys() - found.get("required", ()):
                found["properties"][key] = {"anyOf": [found["properties"][key], {"type": "null"}]}
        return {"anyOf": [found, {"type": "string"}]} if model is Transform else found


def _respell(mode: dict[str, Any]) -> None:
    keys, required = mode["properties"], mode.setdefault("required", [])
    if keys["type"]["const"] != "auto":
        required.append("type")
    for theirs, ours in VENDOR_SPELLINGS.items():
        if ours in keys:
            keys[theirs] = {**keys[ours], "description": f"The same as `{ours}`."}
        if ours in required:
            required.remove(ours)
            either = [{"required": [ours]}, {"required": [theirs]}]
            mode.setdefault("allOf", []).append({"anyOf": either})
