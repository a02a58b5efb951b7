"""What a transform's strategy depends on: its inputs' settings and, once published, their shape."""

from collections.abc import Mapping

from xxhash import xxh3_64_hexdigest

from seg_assets.config.project import Project
from seg_assets.inference.flow import Input
from seg_assets.inference.strategy import Strategy, infer
from seg_assets.lake.records import Manifest
from seg_assets.modes.dates import WorkflowDates
from seg_assets.modes.ranges import Range

_TIME_TYPES = ("date", "timestamp", "timestamptz")


def strategy_of(
    project: Project, name: str, published: Mapping[str, Manifest] | None = None
) -> Strategy:
    """From the settings alone it is the most that can hold; what is `published` may lower it."""
    query = project.query(name)
    declared = infer(query, {table: _input(project, table, None) for table in query.inputs})
    if not published or declared.kind == "full_reduction":
        return declared
    return infer(
        query, {table: _input(project, table, published.get(table)) for table in query.inputs}
    )


def code_version(project: Project, name: str) -> str:
    return xxh3_64_hexdigest(repr((project.query(name).sql.strip(), project.timezone.key)).encode())


def _input(project: Project, name: str, manifest: Manifest | None) -> Input:
    types = {column.lower(): kind for column, kind in manifest.columns} if manifest else None
    table = project.tables.get(name)
    mode = table.segmentation if table else None
    times: dict[str, str | None] = {}
    if isinstance(mode, WorkflowDates | Range) and mode.active:
        column = mode.column.strip('"`').lower()
        unit = mode.granularity if isinstance(mode, WorkflowDates) else "quarter"
        if types is None or types.get(column) in _TIME_TYPES:
            numbers = isinstance(mode, Range) and isinstance(mode.lower or mode.upper, int)
            times |= {} if numbers and types is None else {column: unit}
        elif manifest and manifest.key.endswith((" date", " timestamp", " instant")):
            times[column] = None
    elif table is None:
        strategy = strategy_of(project, name)
        output, template = strategy.output or (0, "")
        if isinstance(output, str) and "date_trunc" not in template:
            times[output] = None
    chosen = mode is not None and mode.type != "auto" and mode.active
    weight = (len(manifest.receipts) > 1, manifest.rows) if manifest else (chosen,)
    return Input(frozenset(types) if types else None, weight, times)
