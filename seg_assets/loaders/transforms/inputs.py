"""What a transform's strategy depends on: its inputs' settings and, once published, their shape."""

import re
from collections.abc import Mapping
from dataclasses import replace
from datetime import date

from xxhash import xxh3_64_hexdigest

from seg_assets.config.project import Project
from seg_assets.config.table import Table
from seg_assets.lake.records import Manifest
from seg_assets.modes.bounds import Parameter
from seg_assets.modes.dates import WorkflowDates
from seg_assets.modes.ranges import Range, TimeFilter
from seg_assets.query_analysis.flow import Input
from seg_assets.query_analysis.granules import TIME_TYPES
from seg_assets.query_analysis.strategy import Strategy, infer

Times = dict[str, str | None]


def strategy_of(
    project: Project, name: str, published: Mapping[str, Manifest] | None = None
) -> Strategy:
    """From the settings alone it is the most that can hold; what is `published` may lower it.

    With `published`, an input that is missing from it counts for what its settings prove.
    """
    query = project.query(name)

    def given(manifests: Mapping[str, Manifest], *, hopeful: bool) -> Strategy:
        inputs = {t: _input(project, t, manifests.get(t), hopeful=hopeful) for t in query.inputs}
        return infer(query, inputs)

    declared = given({}, hopeful=True)
    if declared.kind == "full_reduction":
        return declared
    if published is not None:
        return given(published, hopeful=False)
    if declared.kind == "timestamp" and given({}, hopeful=False).kind != "timestamp":
        return replace(declared, reason=f"{declared.reason} (only if that is a date or a time)")
    return declared


def code_version(project: Project, name: str) -> str:
    return xxh3_64_hexdigest(repr((project.query(name).sql.strip(), project.timezone.key)).encode())


def version_of(manifest: Manifest) -> str:
    """Of an input's rows and, if it is sorted, of their order."""
    return manifest.version + str(manifest.memo.get("order", ""))


def _input(project: Project, name: str, manifest: Manifest | None, *, hopeful: bool) -> Input:
    types = {column.lower(): kind for column, kind in manifest.columns} if manifest else None
    chosen = False
    if table := project.tables.get(name):
        chosen = table.segmentation.type != "auto" and table.segmentation.active
        times = _published_times(table, manifest) if manifest else _times(project, table, hopeful)
    elif manifest:
        times = manifest.memo.get("times", {})
    else:
        times = dict(strategy_of(project, name, None if hopeful else {}).times)
    weight = (len(manifest.records) > 1, manifest.rows) if manifest else (chosen,)
    return Input(types, weight, times)


def _times(project: Project, table: Table, hopeful: bool) -> Times:
    """From the settings, which do not always say whether a range is one of times."""
    mode = table.segmentation
    if not mode.active:
        return {}
    if isinstance(mode, WorkflowDates):
        return {_bare(mode.column): mode.granularity}
    if isinstance(mode, TimeFilter) and hopeful:
        where = getattr(table.source, "where", None) or ""
        return dict.fromkeys(re.findall(r"\w+", where.lower()), "quarter")
    if not isinstance(mode, Range):
        return {}
    bounds = [
        project.parameters.get(bound.parameter) if isinstance(bound, Parameter) else bound
        for bound in (mode.lower, mode.upper)
    ]
    dated = getattr(table.source, "date_format", None) or any(
        isinstance(bound, date) or re.match(r"now|\d{4}-\d\d-", str(bound)) for bound in bounds
    )
    numbers = any(re.fullmatch(r"-?[\d.]+", str(bound)) for bound in bounds)
    return {_bare(mode.column): "quarter"} if dated or (hopeful and not numbers) else {}


def _published_times(table: Table, manifest: Manifest) -> Times:
    mode = table.segmentation
    if not (isinstance(mode, WorkflowDates | Range | TimeFilter) and mode.active):
        return {}
    key, _, kind = manifest.key.rpartition(" ")
    column = _bare(key if isinstance(mode, TimeFilter) else mode.column)
    if any(name.lower() == column and own in TIME_TYPES for name, own in manifest.columns):
        return {column: mode.granularity if isinstance(mode, WorkflowDates) else "quarter"}
    return {column: None} if kind in ("date", "timestamp", "instant") else {}


def _bare(column: str) -> str:
    return column.strip('"`').lower()
