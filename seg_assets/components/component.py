"""A project as a Dagster Component."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import dagster as dg
import yaml

from seg_assets.components.scaffolder import FILE_NAME, ProjectScaffolder
from seg_assets.config.loader import project_in
from seg_assets.config.project import Project
from seg_assets.config.yaml_reader import read_document
from seg_assets.core.errors import ConfigError
from seg_assets.definitions import load_definitions
from seg_assets.orchestration import dagster_internals
from seg_assets.orchestration.edits import loaded_project
from seg_assets.orchestration.specs import AssetOf

_INLINE = ("attributes", "project")


@dg.scaffold_with(ProjectScaffolder)
@dataclass
class SegAssetsComponent(dg.Component, dg.Resolvable):
    """Load large tables in segments, and merge each into one Delta table.

    Give `config`, the path of a segments.yaml, or `project`, what that file would hold.
    """

    config: str | None = None
    project: Annotated[
        dict[str, Any] | None,
        dagster_internals.untemplated("What segments.yaml would hold. Takes no templates."),
    ] = None
    name: str | None = None
    key_prefix: str | list[str] | None = None
    group_name: str | None = None
    required_resource_keys: list[str] | None = None

    def get_asset_spec(self, spec: dg.AssetSpec, of: AssetOf) -> dg.AssetSpec:
        """Return the spec to use for an asset. Override it to change keys, owners and the like."""
        return spec

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        return load_definitions(
            self._project(dagster_internals.component_folder(context)),
            name=self.name,
            key_prefix=self.key_prefix,
            group_name=self.group_name,
            get_asset_spec=self.get_asset_spec,
            required_resource_keys=self.required_resource_keys or (),
        )

    def _project(self, folder: Path) -> Project:
        file = folder / "defs.yaml"
        if self.project is None:
            return loaded_project(folder / (self.config or FILE_NAME))
        if self.config is not None:
            raise ConfigError(f"{folder}: there is both a `config` and a `project`. Keep one.")
        if not file.is_file():  # made in Python
            return project_in(folder / "component.py", self.project, {})
        # Dagster has read it as YAML 1.1, in which the country NO is false and the code 007 is 7.
        if len(list(yaml.compose_all(file.read_bytes(), yaml.CBaseLoader))) > 1:
            raise ConfigError(
                f"{file}: an inline `project` needs a defs.yaml with no other component in it. "
                "Move it to a folder of its own, or to a file that `config` names."
            )
        document, lines = read_document(file)
        project_lines = {path[2:]: line for path, line in lines.items() if path[:2] == _INLINE}
        return project_in(file, document["attributes"]["project"], project_lines)
