"""Plan, run and read from Python, without Dagster."""

from collections.abc import Mapping
from contextlib import closing
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack, get_args

from seg_assets.config.expansion import with_stored_listings
from seg_assets.config.loader import load_project
from seg_assets.config.project import Project
from seg_assets.core.errors import ConfigError, LoadError, did_you_mean, masked
from seg_assets.core.option_names import PYTHON
from seg_assets.core.secrets import remember_named
from seg_assets.pipeline.options import RunOptions
from seg_assets.pipeline.reports import TablePlan, TableRun

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    import pyarrow as pa

Config = str | Path | Project | None
Format = Literal["arrow", "pandas", "polars"]


class Options(TypedDict, total=False):
    """The keyword arguments of `plan` and `run`, which mirror the command line's options."""

    first_day: date | str | None
    last_day: date | str | None
    parameters: Mapping[str, Any]
    full: bool
    failed: bool
    workers: int | None
    allow_shrink: bool


@masked()
@PYTHON.errors()
def plan(*names: str, config: Config = None, **options: Unpack[Options]) -> list[TablePlan]:
    """The segments of these tables, or of all, and what a run would read."""
    from seg_assets.commands.listing import listed
    from seg_assets.commands.plan import plan as plan_tables

    project = listed(project_of(config), names, store=False)
    return list(map(PYTHON.report, plan_tables(project, names, _run_options(options))))


@masked()
@PYTHON.errors()
def run(*names: str, config: Config = None, **options: Unpack[Options]) -> list[TableRun]:
    """Load these tables, or all. If any fails, this raises once the others are done."""
    from seg_assets.commands.listing import listed
    from seg_assets.commands.run import run as run_tables

    project = listed(project_of(config), names, store=True)
    with closing(run_tables(project, names, _run_options(options))) as events:
        tables = [PYTHON.report(event) for event in events if isinstance(event, TableRun)]
    order = {name: at for at, name in enumerate(project.select())}
    tables.sort(key=lambda table: order.get(table.name, len(order)))
    if errors := [table.error for table in tables if table.error]:
        kind = ConfigError if any(table.misconfigured for table in tables) else LoadError
        raise kind("\n".join(errors))
    return tables


@masked()
def read_table(
    name: str,
    config: Config = None,
    *,
    format: Format = "arrow",
    limit: int | None = None,
    at: int | date | str | None = None,
) -> "pa.Table | pd.DataFrame | pl.DataFrame":
    """Read a published table: its latest version, or the one `at` a number or a time.

    A DataFrame has Arrow's types, so a NULL turns no integer into a float.
    """
    from seg_assets.commands.query import read_table as read
    from seg_assets.commands.versions import parse_at

    _check_format(format)
    project = project_of(config)
    version = None if at is None else parse_at(at, project.timezone)
    return as_format(read(project, name, limit, version), format)


@masked()
def read_changes(
    name: str,
    config: Config = None,
    *,
    since: int | date | str | None = None,
    at: int | date | str | None = None,
    format: Format = "arrow",
) -> "pa.Table | pd.DataFrame | pl.DataFrame":
    """Read the rows that differ between two versions of a table, each a number or a time.

    By default `at` is the latest version, and `since` the one before it. The column `_change` says
    `insert`, `update` (with the new row) or `delete` (with the old one).
    """
    from seg_assets.commands.changes import comparison_of
    from seg_assets.commands.changes import read_changes as read

    _check_format(format)
    project = project_of(config)
    return as_format(read(project, comparison_of(project, name, since, at)), format)


def _check_format(format: str) -> None:
    if format not in get_args(Format):
        raise ConfigError(f"cannot read a table as {format}. Choose from: arrow, pandas, polars.")


def as_format(table: "pa.Table", format: Format) -> "pa.Table | pd.DataFrame | pl.DataFrame":
    if format == "arrow":
        return table
    if format == "polars":
        try:
            import polars as pl
        except ImportError:
            raise ConfigError("Polars is not installed. Run: pip install polars") from None
        return pl.DataFrame(table)
    import pandas as pd

    return table.to_pandas(types_mapper=pd.ArrowDtype)


def _run_options(options: Options) -> RunOptions:
    given: dict[str, Any] = dict(options)
    if unknown := sorted(given.keys() - (known := Options.__annotations__)):
        raise ConfigError(f"there is no option {unknown[0]}. {did_you_mean(unknown[0], known)}")
    if (workers := options.get("workers")) is not None and workers < 1:
        raise ConfigError(f"{workers} workers cannot read anything. Use 1 or more.")
    for name in ("first_day", "last_day"):
        given[name] = _day(name, given.get(name))
    remember_named(options.get("parameters", {}))
    return RunOptions(**given)


def _day(name: str, value: object) -> date | None:
    if value is None or (isinstance(value, date) and not isinstance(value, datetime)):
        return value
    try:
        return date.fromisoformat(str(value))
    except ValueError:
        raise ConfigError(f"{name} is {value}, which is no day. Write it as 2026-01-31.") from None


def project_of(config: Config) -> Project:
    return with_stored_listings(config) if isinstance(config, Project) else load_project(config)
