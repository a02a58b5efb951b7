"""Open a project's table in its lake."""

from seg_assets.config.project import Project
from seg_assets.lake.state import State
from seg_assets.lake.table import LakeTable


def lake_table(project: Project, name: str) -> LakeTable:
    return LakeTable(project.lake_uri, name, project.environment)


def read_state(project: Project, name: str) -> State:
    return State.read(lake_table(project, name))
