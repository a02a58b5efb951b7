"""A table's asset checks: `completeness`, and `freshness` if it has `expect_every`."""

from collections.abc import Iterator

import dagster as dg

from seg_assets.config.table import Table
from seg_assets.orchestration.names import Names
from seg_assets.pipeline.reports import TableRun, TableStatus, TableVerdict

MAX_PROBLEMS = 10


def check_specs(names: Names, name: str, table: Table) -> Iterator[dg.AssetCheckSpec]:
    yield dg.AssetCheckSpec(
        names.completeness(name).name,
        asset=names.table(name),
        description="The segments hold the rows that the source has in the perimeter.",
    )
    if table.expect_every is not None:
        yield dg.AssetCheckSpec(
            names.freshness(name).name,
            asset=names.table(name),
            description=f"The last successful merge is at most {table.expect_every} old.",
        )


def completeness_of_run(names: Names, run: TableRun) -> dg.AssetCheckResult:
    return _result(
        names.completeness(run.name),
        problem=run.error or (None if run.published else "The table was not published."),
        source_rows=run.source_rows,
        loaded_rows=run.loaded_rows,
        left_out=run.left_out,
        failed_segments=run.count("failed"),
    )


def completeness_of_verdict(names: Names, verdict: TableVerdict) -> dg.AssetCheckResult:
    """The result of `completeness` when it is run without its asset, which verifies the table."""
    problems = [f"{s.key}: {s.problem}" for s in verdict.faults]
    return _result(
        names.completeness(verdict.name),
        problem=verdict.problem or "\n".join(problems[:MAX_PROBLEMS]),
        source_rows=sum(segment.source_rows for segment in verdict.segments),
        loaded_rows=sum(segment.table_rows for segment in verdict.segments),
        failed_segments=len(problems),
    )


def freshness(names: Names, status: TableStatus) -> dg.AssetCheckResult:
    if status.checked_at is None:
        description = "The table is not published yet."
    else:
        verdict = "longer ago than" if status.overdue else "within"
        description = (
            f"The last merge was at {status.checked_at:%Y-%m-%d %H:%M:%S %Z}, "
            f"{verdict} `expect_every`."
        )
    key = names.freshness(status.name)
    return dg.AssetCheckResult(
        asset_key=key.asset_key,
        check_name=key.name,
        passed=status.checked_at is not None and not status.overdue,
        severity=dg.AssetCheckSeverity.WARN,
        description=description,
    )


def as_sensor_event(result: dg.AssetCheckResult) -> dg.AssetCheckEvaluation:
    """A check's result in the form in which a sensor reports it."""
    assert result.asset_key and result.check_name
    return dg.AssetCheckEvaluation(
        asset_key=result.asset_key,
        check_name=result.check_name,
        passed=result.passed,
        metadata={},
        severity=result.severity,
        description=result.description,
    )


def _result(key: dg.AssetCheckKey, problem: str | None, **counts: int) -> dg.AssetCheckResult:
    return dg.AssetCheckResult(
        asset_key=key.asset_key,
        check_name=key.name,
        passed=not problem,
        description=problem or None,
        metadata=counts,
    )
