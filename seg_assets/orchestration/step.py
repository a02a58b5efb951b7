"""One Dagster step: one call to the engine for all that is selected, told as Dagster events.

A table that fails stops no other. The step fails at its end, with every table's message.
"""

import traceback
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from typing import assert_never

import dagster as dg

from seg_assets.config.project import Project, Table
from seg_assets.core.errors import SegAssetsError
from seg_assets.core.secrets import redact
from seg_assets.engine.options import RunOptions
from seg_assets.engine.reports import Event, Retrying, RowsRead, SegmentRun, TablePlan, TableRun
from seg_assets.engine.run import run
from seg_assets.engine.selection import read_state
from seg_assets.engine.status import status
from seg_assets.engine.verify import verify
from seg_assets.modes.files import Files
from seg_assets.orchestration import checks, metadata, transforms
from seg_assets.orchestration.attempts import BAD_FILES_TAG
from seg_assets.orchestration.mirror import Mirror
from seg_assets.orchestration.names import completeness_key, freshness_key, segments_key, table_key
from seg_assets.orchestration.run_config import LoadConfig, run_options
from seg_assets.orchestration.s3 import S3, s3_access
from seg_assets.sources.files.settings import FileSource

Result = dg.AssetMaterialization | dg.MaterializeResult[None] | dg.AssetCheckResult


def execute(
    context: dg.AssetExecutionContext, project: Project, config: LoadConfig, s3: S3
) -> Iterator[Result]:
    step = _Step(context, project)
    try:
        yield from step.results(replace(run_options(config), s3=s3_access(s3)))
    except SegAssetsError as error:
        step.problems.append(str(error))
    except Exception as error:
        # Dagster would log the exception as it is, and a driver's message may hold a password.
        step.problems.append("".join(traceback.format_exception(error)))
    if step.problems:
        raise dg.Failure(redact("\n".join(step.problems))) from None


class _Step:
    def __init__(self, context: dg.AssetExecutionContext, project: Project) -> None:
        self.problems: list[str] = []
        self._context = context
        self._project = project
        self._checks = context.selected_asset_check_keys
        selected = context.selected_asset_keys
        self._merged = {name for name in project.names if table_key(name) in selected}
        self._segmented = {name for name in project.names if segments_key(name) in selected}
        self._mirrors: dict[str, Mirror] = {}
        """A full reduction has none."""
        self._plans: dict[str, TablePlan] = {}

    def results(self, options: RunOptions) -> Iterator[Result]:
        # To the engine, no names means all tables.
        if names := sorted(self._merged | self._segmented):
            yield from self._load(names, options)
        if names := [n for n in self._checked_alone() if completeness_key(n) in self._checks]:
            yield from map(checks.completeness_of_verdict, verify(self._project, names, options))
        if names := [n for n in self._project.tables if freshness_key(n) in self._checks]:
            yield from map(checks.freshness_in_run, status(self._project, names))

    def _checked_alone(self) -> list[str]:
        return [name for name in self._project.tables if name not in self._merged]

    def _load(self, names: list[str], options: RunOptions) -> Iterator[Result]:
        context = self._context
        partitioned = context.has_partition_key or context.has_partition_key_range
        picked = {name: context.partition_keys for name in self._segmented if partitioned}
        self._mirrors = {
            name: Mirror(context, name, picked.get(name, ()))
            for name in names
            if segments_key(name) in context.assets_def.specs_by_key
        }
        read_only = frozenset(self._segmented - self._merged)
        options = replace(options, picked=picked, read_only=read_only)
        with closing(run(self._project, names, options)) as events:
            for event in events:
                yield from self._tell(event)

    def _tell(self, event: Event) -> Iterator[Result]:
        log = self._context.log
        match event:
            case TablePlan():
                self._plans[event.name] = event
                if mirror := self._mirrors.get(event.name):
                    mirror.take_plan(event)
                wanted = sum(segment.read for segment in event.segments)
                log.info(f"{event.name}: reading {wanted:,} of {len(event.segments):,} segments.")
                for warning in event.warnings:
                    log.warning(redact(f"{event.name}: {warning}"))
            case SegmentRun():
                if mirror := self._mirrors.get(event.table):
                    yield from mirror.take_segment(event)
            case Retrying():
                log.warning(redact(f"{event.table}: retry in {event.seconds:g} s: {event.error}"))
            case TableRun():
                yield from self._finish(event)
            case RowsRead():
                pass
            case _:
                assert_never(event)

    def _finish(self, table: TableRun) -> Iterator[Result]:
        name, mirror = table.name, self._mirrors.get(table.name)
        failed = [segment for segment in table.segments if segment.outcome == "failed"]
        if table.error or failed:
            if mirror:
                mirror.mark_failed({segment.key: segment.error or "" for segment in failed})
            settings = self._project.tables.get(name)
            if settings and _files_are_at_fault(settings, table):
                self._context.instance.add_run_tags(self._context.run.run_id, {BAD_FILES_TAG: name})
            self.problems.append(_explain(table, failed))
            self._context.log.error(redact(self.problems[-1]))
        if name not in self._merged:
            return
        if table.published:
            yield from self._published(table, mirror)
        if completeness_key(name) in self._checks:
            yield checks.completeness_of_run(table)

    def _published(self, table: TableRun, mirror: Mirror | None) -> Iterator[Result]:
        project, name = self._project, table.name
        [published] = status(project, [name])
        shown = metadata.of_merge(project, table, published)
        if name in project.transforms:
            shown |= transforms.of_build(project, self._plans[name])
        if mirror:
            yield from mirror.catch_up(published, lambda: read_state(project, name))
        else:
            shown |= metadata.of_profile(table.segments[0].profile)
        yield dg.MaterializeResult(
            asset_key=table_key(name),
            metadata=shown,
            data_version=dg.DataVersion(table.version) if table.version else None,
            tags=mirror.provenance() if mirror else None,
        )


def _files_are_at_fault(settings: Table, table: TableRun) -> bool:
    """Whether the same files would give the same result again."""
    if not isinstance(settings.source, FileSource) or not (failed := table.count("failed")):
        return table.bad_file
    # Good buckets beside the bad ones would have been published, had nothing else gone wrong.
    has_good_buckets = isinstance(settings.segmentation, Files) and failed < len(table.segments)
    return table.published or not has_good_buckets


def _explain(table: TableRun, failed: list[SegmentRun]) -> str:
    headline = table.error or "some segments failed."
    lines = [headline if table.name in headline else f"{table.name}: {headline}"]
    lines += [f"  {segment.key}: {segment.error}" for segment in failed[: checks.MOST_PROBLEMS]]
    if len(failed) > checks.MOST_PROBLEMS:
        lines.append(f"  `seg-assets status {table.name}` lists all {len(failed):,}.")
    return "\n".join(lines)
