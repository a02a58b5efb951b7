"""Read single segments from the lake, whether they are published or only staged."""

from collections.abc import Sequence

import pyarrow as pa

from seg_assets.config.project import Project
from seg_assets.core.errors import LoadError
from seg_assets.lake.reader import tables_in
from seg_assets.lake.table import schema_of
from seg_assets.pipeline.lake_tables import read_state
from seg_assets.pipeline.mode_context import layout_of
from seg_assets.schema.evolve import conformed


def read_segments(project: Project, name: str, keys: Sequence[str] | None) -> pa.Table:
    """The rows that were last read for these segments, or for all. Touches no source."""
    state = read_state(project, name)
    staged = state.staged(layout_of(project, name)).records
    records = {**state.by_key, **staged}
    published = state.manifest.columns if state.manifest else ()
    tables = []
    for key in records if keys is None else keys:
        if key not in records:
            raise LoadError(f"{name}: segment {key} has not been read yet. Materialise it first.")
        if not state.holds(records[key]):
            raise LoadError(f"{name}: the file of segment {key} is gone or damaged. Load it again.")
        data_file = records[key].data_file
        # A published file may lack columns that the table has gained since.
        schema = schema_of(data_file.columns if key in staged else published)
        tables.append(schema.empty_table())
        tables += [conformed(rows, schema) for rows in tables_in(state.table.store, data_file.path)]
    try:
        return pa.concat_tables(
            tables or [schema_of(published).empty_table()], promote_options="default"
        )
    except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
        raise LoadError(
            f"{name}: these segments were read with different types: {error}. Materialise the "
            "table, which gives them the same."
        ) from None
