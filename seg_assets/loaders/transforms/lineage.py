"""Which input columns are behind each column of a transform, for Dagster to show."""

from seg_assets.config.project import Project
from seg_assets.lake.state import State
from seg_assets.loaders.transforms.inputs import published_inputs
from seg_assets.pipeline.column_rules import keyless_rules_of
from seg_assets.query_analysis.lineage import column_lineage


def lineage_of(project: Project, name: str, state: State) -> dict[str, list[tuple[str, str]]]:
    """The input columns behind each published column."""
    inputs = {
        table: [column for column, _ in input_state.manifest.columns]
        for table, input_state in published_inputs(project, name).items()
        if input_state.manifest
    }
    outputs = [column for column, _ in state.manifest.columns] if state.manifest else []
    rules = keyless_rules_of(project, name)
    return column_lineage(project.query(name), inputs, outputs, lambda c: bool(rules.name_of(c)))
