"""The IO manager that passes a table, or some of its segments, to a user's asset."""

from typing import Any

import dagster as dg
import pyarrow as pa

from seg_assets.api import Format, as_format
from seg_assets.commands.query import read_table
from seg_assets.commands.segment_rows import read_segments
from seg_assets.config.project import Project
from seg_assets.core.errors import ConfigError, SegAssetsError, masked
from seg_assets.orchestration.names import SEGMENTS_ENTRY, TABLE_ENTRY, key_text

_FORMATS: dict[tuple[str, str], Format] = {
    ("typing", "Any"): "pandas",
    ("pandas", "DataFrame"): "pandas",
    ("pyarrow", "Table"): "arrow",
    ("polars", "DataFrame"): "polars",
}


class LakeIOManager(dg.IOManager):
    """Reads an upstream table from the lake, in the type that the argument is annotated with."""

    def __init__(self, project: Project) -> None:
        self._project = project

    def handle_output(self, context: dg.OutputContext, obj: object) -> None:
        """Store nothing: the load has already written the rows to the lake."""

    @masked()
    def load_input(self, context: dg.InputContext) -> Any:
        try:
            format = _format(context)
            return as_format(self._rows(context), format)
        except SegAssetsError as error:
            raise dg.Failure(str(error)) from None

    def _rows(self, context: dg.InputContext) -> pa.Table:
        assert context.upstream_output is not None
        entries = context.upstream_output.definition_metadata
        if TABLE_ENTRY in entries:
            return read_table(self._project, entries[TABLE_ENTRY])
        keys = context.asset_partition_keys if context.has_asset_partitions else None
        return read_segments(self._project, entries[SEGMENTS_ENTRY], keys)


def _format(context: dg.InputContext) -> Format:
    annotation = context.dagster_type.typing_type
    type_name = (annotation.__module__.partition(".")[0], getattr(annotation, "__name__", ""))
    if type_name not in _FORMATS:
        raise ConfigError(
            f"{key_text(context.asset_key)} cannot be given as "
            f"{context.dagster_type.display_name}. Annotate the argument as pandas.DataFrame, "
            "polars.DataFrame or pyarrow.Table, or use `deps` if the rows are not needed."
        )
    return _FORMATS[type_name]
