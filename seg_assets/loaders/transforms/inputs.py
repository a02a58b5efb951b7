"""A transform's inputs: their published state, their versions, and the strategy they allow."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import date

from xxhash import xxh3_64_hexdigest

from seg_assets.config.project import Project
from seg_assets.config.table import Table
from seg_assets.core.errors import ConfigError, LoadError
from seg_assets.lake.records import Manifest
from seg_assets.lake.state import State
from seg_assets.modes.bounds import Parameter
from seg_assets.modes.dates import WorkflowDates
from seg_assets.modes.ranges import Range, TimeFilter
from seg_assets.pipeline.column_rules import keyless_rules_of, rules_of
from seg_assets.pipeline.lake_tables import read_state
from seg_assets.query_analysis.flow import Input
from seg_assets.query_analysis.granules import TIME_TYPES
from seg_assets.query_analysis.strategy import Strategy, infer
from seg_assets.schema.column_rules import ColumnRules

Times = dict[str, str | None]
"""The time columns that an input is cut on, each with its granularity if that is known."""


def published_inputs(project: Project, name: str) -> dict[str, State]:
    return {table: read_state(project, table) for table in project.query(name).inputs}


def foreign_change_problem(table: str, state: State) -> str | None:
    """Why this input cannot be used, if another tool has changed its Delta table."""
    changes = state.foreign_changes
    return changes and f"it reads {table}, and {changes}. Undo that first: seg-assets run {table}"


def usable_manifest(table: str, state: State) -> Manifest:
    """An input's manifest. Raises unless it is published, unaltered and has all its files."""
    if state.manifest is None:
        raise LoadError(f"it reads {table}, which is not published yet: seg-assets run {table}")
    if problem := foreign_change_problem(table, state):
        raise LoadError(problem)
    if not all(map(state.holds, state.records)):
        raise LoadError(f"files of {table} are missing. Put them back: seg-assets run {table}")
    return state.manifest


def strategy_of(
    project: Project, name: str, published: Mapping[str, Manifest] | None = None
) -> Strategy:
    """How a transform is cut into partitions.

    Without `published`, this is the finest strategy that the settings may allow. With it, the
    inputs' manifests decide, and an input that has none counts for what its settings prove.
    """
    query = project.query(name)

    def infer_from(manifests: Mapping[str, Manifest], *, assume_time: bool) -> Strategy:
        inputs = {
            t: _input(project, t, manifests.get(t), assume_time=assume_time) for t in query.inputs
        }
        return infer(query, inputs)

    declared = infer_from({}, assume_time=True)
    if declared.kind == "full_reduction":
        return declared
    if published is not None:
        return infer_from(published, assume_time=False)
    if declared.kind == "timestamp" and infer_from({}, assume_time=False).kind != "timestamp":
        return replace(declared, reason=f"{declared.reason} (only if that is a date or a time)")
    return declared


def code_version(project: Project, name: str) -> str:
    """A hash of a transform's SQL, of the time zone that it runs in, and of its column rules."""
    try:
        rules = rules_of(project, name)
    except ConfigError:  # the key is missing, which its run reports
        rules = keyless_rules_of(project, name)
    code = project.query(name).sql.strip(), project.timezone.key
    return xxh3_64_hexdigest(f"{code!r}{rules.identity}".encode())


def published_times(
    times: Mapping[str, str | None], rules: ColumnRules, spelled: Iterable[str] = ()
) -> Times:
    """Time columns by their published names. `spelled` has names in their own letter case."""
    spelling = {name.lower(): name for name in spelled}
    sources = {spelling.get(column, column): unit for column, unit in times.items()}
    return {name.lower(): unit for name, unit in rules.types_of(sources).items()}


def version_of(manifest: Manifest) -> str:
    """An input's version: a hash of its rows and, if it is sorted, of their order."""
    return manifest.version + str(manifest.memo.get("order", ""))


def _input(project: Project, name: str, manifest: Manifest | None, *, assume_time: bool) -> Input:
    """Describe an input for the analysis. `assume_time` takes a key of unknown type for a time."""
    types = {column.lower(): kind for column, kind in manifest.columns} if manifest else None
    has_chosen_mode, rules = False, keyless_rules_of(project, name)
    if table := project.tables.get(name):
        has_chosen_mode = table.segmentation.type != "auto" and table.segmentation.active
        if manifest:
            times = _times_in_manifest(table, manifest, rules)
        else:
            split_key = _unquoted(getattr(table.segmentation, "column", None) or "")
            times = _times_from_settings(project, table, assume_time)
            times = published_times(times, rules, [split_key])
    elif manifest:
        times = manifest.memo.get("times", {})
    elif name in project.histories:
        times = {}
    else:
        times = published_times(
            strategy_of(project, name, None if assume_time else {}).times, rules
        )
    weight = (len(manifest.records) > 1, manifest.rows) if manifest else (has_chosen_mode,)
    return Input(types, weight, times)


def _times_from_settings(project: Project, table: Table, assume_time: bool) -> Times:
    """A table's time columns by its settings, which may not say whether a range is of times."""
    mode = table.segmentation
    if not mode.active:
        return {}
    if isinstance(mode, WorkflowDates):
        return {_unquoted(mode.column).lower(): mode.granularity}
    if isinstance(mode, TimeFilter) and assume_time:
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
    return (
        {_unquoted(mode.column).lower(): "quarter"}
        if dated or (assume_time and not numbers)
        else {}
    )


def _times_in_manifest(table: Table, manifest: Manifest, rules: ColumnRules) -> Times:
    mode = table.segmentation
    if not (isinstance(mode, WorkflowDates | Range | TimeFilter) and mode.active):
        return {}
    key, _, kind = manifest.key.rpartition(" ")
    column = _unquoted(key if isinstance(mode, TimeFilter) else mode.column)
    column = (rules.name_of(key if key.lower() == column.lower() else column) or "").lower()
    if any(
        name.lower() == column and sql_type in TIME_TYPES for name, sql_type in manifest.columns
    ):
        return {column: mode.granularity if isinstance(mode, WorkflowDates) else "quarter"}
    return {column: None} if kind in ("date", "timestamp", "instant") else {}


def _unquoted(column: str) -> str:
    return column.strip('"`')
