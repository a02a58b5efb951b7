"""The settings that decide which columns a table or a transform publishes, and how."""

from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import StringConstraints, field_validator

from seg_assets.core.settings import Section, Texts

ColumnName = Annotated[str, StringConstraints(min_length=1, max_length=255)]


class ColumnSettings(Section):
    """The column rules. `schema/column_rules.py` applies them."""

    exclude_columns: Texts = ()
    rename: Mapping[str, ColumnName] = {}
    naming: Literal["snake_case"] | None = None
    mask: Mapping[str, Literal["hash", "blank"]] = {}
    preview: bool | None = None
    """Whether Dagster shows values. By default, as the project says."""

    @field_validator("rename", "mask")
    @classmethod
    def _check_each_once(cls, rules: Mapping[str, str]) -> Mapping[str, str]:
        if len({name.lower() for name in rules}) < len(rules):
            raise ValueError("two of these columns differ only in letter case. Keep one")
        return rules
