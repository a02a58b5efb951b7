"""Apply a table's `checks` to a manifest, and tell their results from what the lake has recorded.

A manifest records each check's count, so only what has changed since is checked again. The rows
that broke a check are shown by the run that finds them, and are never stored.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace

from xxhash import xxh3_64_hexdigest

from seg_assets.config.checks import Check
from seg_assets.config.project import Project
from seg_assets.core.errors import ConfigError, LoadError
from seg_assets.core.secrets import redact
from seg_assets.lake.records import CheckRecord, Manifest
from seg_assets.lake.state import State
from seg_assets.pipeline.contracts import TableContext
from seg_assets.pipeline.reports import CheckResult, Sample, TablePlan

_WAY_ON = "Correct the rows or the check, or give the check `warn: true`."


class FailedChecksError(LoadError):
    """A table was not published, since it failed these checks or some of them."""

    def __init__(self, manifest: Manifest, results: Sequence[CheckResult]) -> None:
        failed = [result for result in results if result.blocks]
        causes = "; ".join(result.summary for result in failed)
        super().__init__(f"{causes}. The table is unchanged. {_WAY_ON}")
        self.records, self.results = manifest.checks, tuple(results)
        self.rows = "".join(result.sample_text for result in failed)
        """Some rows that broke them, as lines to follow the message."""


def checks_of(project: Project, name: str) -> dict[str, Check]:
    settings = project.tables.get(name) or project.transforms.get(name)
    return {key: check for key, check in settings.checks.items() if check} if settings else {}


def passing_checks(
    context: TableContext, manifest: Manifest, *, only_removes: bool = False
) -> tuple[Manifest, tuple[CheckResult, ...]]:
    """The manifest with its checks' counts, and their results. Raises if it may not be published.

    Removing rows can break only a `table` check, so with `only_removes` no other stands in the way.
    """
    project, state = context.project, context.state
    checks = checks_of(project, context.name)
    earlier = _usable_records(project, state, checks)
    found = list(_evaluate(project, state, manifest, checks, earlier, context.control.check))
    manifest = replace(manifest, checks=tuple(record for record, _ in found))
    results = tuple(_result(checks[record.name], record, sample) for record, sample in found)
    deciding = [result for result in results if not only_removes or result.kind == "table"]
    if any(result.blocks for result in deciding):
        raise FailedChecksError(manifest, deciding)
    return manifest, results


def check_published(project: Project, state: State, name: str) -> CheckResult:
    """Run one check on all of the published table, whatever is recorded. Changes nothing."""
    if (manifest := state.manifest) is None:
        raise LoadError("the table is not published yet. Load it first.")
    check = checks_of(project, state.table.name)[name]
    [(record, sample)] = _evaluate(project, state, manifest, {name: check}, {}, lambda: None)
    return _result(check, record, sample)


def recorded_results(project: Project, state: State) -> tuple[CheckResult, ...]:
    """Each check's result in the last load if a check stopped that, or else in the table."""
    failure, manifest = state.failures.get("load"), state.manifest
    records = (failure.checks if failure else ()) or (manifest.checks if manifest else ())
    if manifest and records is manifest.checks:
        records = tuple(record for record in records if record.rows == _rows_hash(manifest))
    by_rule = {record.rule: record for record in records}
    return tuple(
        _result(check, by_rule.get(_rule_hash(project, check)), name=name)
        for name, check in checks_of(project, state.table.name).items()
    )


def mistake_warning(context: TableContext, plan: TablePlan) -> str | None:
    """For `plan`: raise for a check that cannot run, or warn if only reading would tell."""
    if not (checks := checks_of(context.project, context.name)):
        return None
    from seg_assets.pipeline.check_sql import find_mistakes  # late: it loads DuckDB

    find_mistakes(checks, context.name, plan.next_columns or None)
    if not plan.next_columns and (manifest := context.state.manifest):
        try:
            find_mistakes(checks, context.name, manifest.columns)
        except ConfigError as error:
            return f"unless the columns change, {error}"
    return None


def _usable_records(
    project: Project, state: State, checks: Mapping[str, Check]
) -> dict[str, CheckRecord]:
    """The published counts that still stand, by check. One that blocks has to show rows again."""
    if not (checks and (manifest := state.manifest)):
        return {}
    rows = _rows_hash(manifest)
    by_rule = {r.rule: r for r in manifest.checks if r.rows == rows and not r.is_volatile}
    return {
        name: replace(record, name=name)
        for name, check in checks.items()
        if (record := by_rule.get(_rule_hash(project, check)))
        and (check.warn or not record.failures)
    }


def _evaluate(
    project: Project,
    state: State,
    manifest: Manifest,
    checks: Mapping[str, Check],
    earlier: Mapping[str, CheckRecord],
    stop_if_asked: Callable[[], None],
) -> Iterator[tuple[CheckRecord, Sample]]:
    rows = _rows_hash(manifest) if checks else ""
    settled = {name: record for name, record in earlier.items() if record.rows == rows}
    if len(settled) == len(checks):
        yield from ((record, ()) for record in settled.values())
        return
    # Late: most runs need no DuckDB.
    from seg_assets.lake import duck
    from seg_assets.pipeline.check_queries import CheckQueries
    from seg_assets.pipeline.check_sql import bind, blaming_check

    table, before = state.table, state.manifest
    same_columns = before is not None and before.columns == manifest.columns
    passed = {record.data_file.version: 0 for record in state.records}
    with closing(duck.connect(project.timezone)) as connection:
        queries = CheckQueries(connection, table, manifest, previews=project.previews(table.name))
        for name, check in checks.items():
            if name in settled:
                yield settled[name], ()
                continue
            stop_if_asked()
            known = {**passed, **earlier[name].by_file} if same_columns and name in earlier else {}
            with blaming_check(name):
                bound = bind(check, table.name, manifest.columns)
                found = queries.run(check, bound, known)
            rule = _rule_hash(project, check)
            record = CheckRecord(name, rule, rows, found.failures, found.by_file, bound.is_volatile)
            yield record, found.sample


def _result(
    check: Check, record: CheckRecord | None, sample: Sample = (), name: str = ""
) -> CheckResult:
    if record is None:
        return CheckResult(name, check.kind, redact(check.rule), check.warn, None)
    passed, rows = not record.failures, None if check.table else record.failures
    rule = redact(check.rule)
    return CheckResult(name or record.name, check.kind, rule, check.warn, passed, rows, sample)


def _rule_hash(project: Project, check: Check) -> str:
    rule = (check.kind, check.columns, check.sql, project.timezone.key)
    return xxh3_64_hexdigest(repr(rule).encode())


def _rows_hash(manifest: Manifest) -> str:
    versions = sorted(r.data_file.version for r in manifest.records if r.data_file.rows)
    return xxh3_64_hexdigest(repr((manifest.columns, versions)).encode())
