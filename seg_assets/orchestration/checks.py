"""A table's asset checks: `completeness`, `freshness` if it has `expect_every`, and its own."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from typing import Any

import dagster as dg

from seg_assets.commands.causes import keys_by_error
from seg_assets.commands.selection import placed
from seg_assets.config.project import Project
from seg_assets.core.errors import ConfigError, SegAssetsError
from seg_assets.core.option_names import DAGSTER
from seg_assets.core.secrets import redact
from seg_assets.core.settings import code
from seg_assets.orchestration.names import Names, identifier, key_text
from seg_assets.pipeline.lake_tables import read_state
from seg_assets.pipeline.reports import (
    CheckResult,
    SegmentRun,
    SegmentStatus,
    TableRun,
    TableStatus,
    TableVerdict,
    some,
)
from seg_assets.pipeline.table_checks import check_published, checks_of

MAX_PROBLEMS = 10
VERIFIED = "segments_compared"
"""The metadata entry that only a comparison with the source has."""
RUN_ALONE = "run_alone"
"""The metadata entry of one of a table's `checks` that was run on the published table."""
_UNITS = {"day": 86_400, "hour": 3_600, "minute": 60}


def check_specs(project: Project, names: Names, tables: Sequence[str]) -> list[dg.AssetCheckSpec]:
    """The checks of one step's tables and transforms."""
    specs: dict[str, dg.AssetCheckSpec] = {}
    for name in tables:
        for spec in _specs_of(project, names, name):
            output = f"{identifier(spec.asset_key)}_{spec.name}"
            if (other := specs.setdefault(output, spec)) is not spec:
                raise ConfigError(
                    f"{project.place(name, f'checks.{spec.name}')}: Dagster would name both its "
                    f"check {spec.name} and the check {other.name} of {key_text(other.asset_key)} "
                    f"{output}. Rename one of them."
                )
    return list(specs.values())


def _specs_of(project: Project, names: Names, name: str) -> Iterator[dg.AssetCheckSpec]:
    for key, check in checks_of(project, name).items():
        effect = "only warns" if check.warn else "keeps the table from being published"
        description = redact(f"{code(check.rule)}. A failure {effect}.")
        yield dg.AssetCheckSpec(key, asset=names.table(name), description=description)
    if (table := project.tables.get(name)) is None:
        return
    yield dg.AssetCheckSpec(
        names.completeness(name).name,
        asset=names.table(name),
        description="The segments hold the rows that the source has in the perimeter.",
    )
    if table.expect_every is not None:
        yield dg.AssetCheckSpec(
            names.freshness(name).name,
            asset=names.table(name),
            description=f"The last good merge is at most {_in_words(table.expect_every)} old.",
        )


def completeness_of_run(names: Names, run: TableRun) -> dg.AssetCheckResult:
    if run.error:
        description = _failed_load(run.name, [run.error], run.segments)
    elif not run.published:
        description = _unpublished(run.name)
    else:
        description = (
            f"The source has {run.source_rows:,} rows in the perimeter, and the segments hold "
            f"{run.loaded_rows:,}. No segment failed."
        )
    return _result(
        names.completeness(run.name),
        description,
        passed=run.published and not run.error,
        source_rows=run.source_rows,
        loaded_rows=run.loaded_rows,
        left_out=run.left_out,
        failed_segments=run.count("failed"),
    )


def completeness_of_status(names: Names, status: TableStatus) -> dg.AssetCheckResult:
    """The result of `completeness` by what the lake has recorded of the last load."""
    failed = sum(segment.state == "failed" for segment in status.segments)
    passed = False
    if failed or status.failed_runs:
        errors = [run.error for run in status.failed_runs] or ["Some segments failed."]
        description = DAGSTER.message(_failed_load(status.name, errors, status.segments))
    elif status.rows is None:
        description = _unpublished(status.name)
    else:
        passed = True
        description = f"The last load published {status.rows:,} rows. No segment failed."
    return _result(names.completeness(status.name), description, passed, failed_segments=failed)


def completeness_of_verdict(names: Names, verdict: TableVerdict) -> dg.AssetCheckResult:
    """The result of `completeness` when it is run without its asset, which verifies the table."""
    problems = [f"{s.key}: {s.problem}" for s in verdict.faults]
    source_rows = sum(segment.source_rows for segment in verdict.segments)
    table_rows = sum(segment.table_rows for segment in verdict.segments)
    compared = f"The source's {source_rows:,} rows were compared with the table's {table_rows:,}"
    if verdict.problem:
        description = f"{verdict.name}: {verdict.problem}"
    elif problems:
        advice = f"{compared}. To load the differences, materialise {verdict.name}."
        description = "\n".join([*_first(problems, f"seg-assets verify {verdict.name}"), advice])
    else:
        description = f"{compared}, value by value, and they match."
    return _result(
        names.completeness(verdict.name),
        description,
        verdict.ok,
        source_rows=source_rows,
        loaded_rows=table_rows,
        failed_segments=len(problems),
        **{VERIFIED: len(verdict.segments)},
    )


def freshness(names: Names, status: TableStatus, limit: timedelta) -> dg.AssetCheckResult:
    if status.checked_at is None:
        description = _unpublished(status.name)
    else:
        description = f"The last successful merge was at {status.checked_at:%Y-%m-%d %H:%M:%S %Z}, "
        description += (
            f"over {_in_words(limit)} ago. Materialise {status.name}, and see whether its "
            "schedule is on and its runs succeed."
            if status.overdue
            else f"which is within the {_in_words(limit)} of `expect_every`."
        )
    key = names.freshness(status.name)
    return dg.AssetCheckResult(
        asset_key=key.asset_key,
        check_name=key.name,
        passed=status.checked_at is not None and not status.overdue,
        severity=dg.AssetCheckSeverity.WARN,
        description=description,
    )


def own_check(
    names: Names, table: str, result: CheckResult, *, alone: bool = False
) -> dg.AssetCheckResult:
    """The result of one of a table's `checks`."""
    entries: dict[str, Any] = {RUN_ALONE: True} if alone else {}
    if result.failed_rows is not None:
        entries["failed_rows"] = result.failed_rows
    if result.sample:
        entries["sample"] = dg.MetadataValue.json([dict(row) for row in result.sample])
    return dg.AssetCheckResult(
        asset_key=names.table(table),
        check_name=result.name,
        passed=bool(result.passed),
        severity=_severity(warn=result.warn),
        description=f"The {result.summary}.",
        metadata=entries,
    )


def own_check_alone(project: Project, names: Names, table: str, name: str) -> dg.AssetCheckResult:
    """Run one of a table's `checks` on what is published. One that cannot run has failed."""
    try:
        result = check_published(project, read_state(project, table), name)
    except SegAssetsError as error:
        return dg.AssetCheckResult(
            asset_key=names.table(table),
            check_name=name,
            passed=False,
            severity=_severity(warn=checks_of(project, table)[name].warn),
            description=str(placed(project, table, error)),
            metadata={RUN_ALONE: True},
        )
    return own_check(names, table, result, alone=True)


def _severity(*, warn: bool) -> dg.AssetCheckSeverity:
    return dg.AssetCheckSeverity.WARN if warn else dg.AssetCheckSeverity.ERROR


def as_runless_event(result: dg.AssetCheckResult) -> dg.AssetCheckEvaluation:
    """A check's result in the form in which it is reported with no run."""
    assert result.asset_key and result.check_name
    return dg.AssetCheckEvaluation(
        asset_key=result.asset_key,
        check_name=result.check_name,
        passed=result.passed,
        metadata=result.metadata,
        severity=result.severity,
        description=result.description,
    )


def _result(
    key: dg.AssetCheckKey, description: str, passed: bool, **counts: int
) -> dg.AssetCheckResult:
    return dg.AssetCheckResult(
        asset_key=key.asset_key,
        check_name=key.name,
        passed=passed,
        description=redact(description),
        metadata=counts,
    )


def _failed_load(
    name: str, errors: Sequence[str], segments: Iterable[SegmentRun | SegmentStatus]
) -> str:
    """A load's errors, then each cause of a failed segment that they leave out, then what to do."""
    headline = "\n".join(errors)
    causes = [
        line if line.startswith((f"{keys[0]},", f"{keys[0]}:")) else f"{some(keys)}: {line}"
        for error, keys in keys_by_error(segments).items()
        for line in error.split("\n")
        if line not in headline
    ]
    advice = f"Once that is mended, materialise {name} again."
    return "\n".join([headline, *_first(causes, f"seg-assets status {name} --all"), advice])


def _first(problems: Sequence[str], command: str) -> Iterator[str]:
    yield from problems[:MAX_PROBLEMS]
    if len(problems) > MAX_PROBLEMS:
        yield f"`{command}` lists the other {len(problems) - MAX_PROBLEMS:,}."


def _unpublished(name: str) -> str:
    return f"The table is not published yet. Materialise {name}."


def _in_words(duration: timedelta) -> str:
    """A duration in the largest unit that divides it."""
    seconds = duration.total_seconds()
    unit = next((unit for unit, length in _UNITS.items() if seconds % length == 0), "second")
    count = seconds / _UNITS.get(unit, 1)
    return f"{count:,.10g} {unit}{'' if count == 1 else 's'}"
