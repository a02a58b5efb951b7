"""Remove the files that tables have not needed for `retention_days`."""

from collections.abc import Sequence

from seg_assets.commands.selection import delivered_files
from seg_assets.config.project import Project
from seg_assets.lake.retention import remove_expired
from seg_assets.pipeline.lake_tables import lake_table
from seg_assets.pipeline.reports import Cleaned
from seg_assets.runtime.control import RunControl


def clean(project: Project, names: Sequence[str] = ()) -> list[Cleaned]:
    reports = []
    for name in project.select(names):
        table = lake_table(project, name)
        # The next merge into a destination needs the rows that it was last given.
        spared = delivered_files(project, name)
        removed = remove_expired(table, project.names[name].retention_days, spared)
        sizes = [entry.size for entry in (removed or {}).values()]
        tables = _drop_numbered(project, name) if project.names[name].destination else 0
        reports.append(Cleaned(name, len(sizes), sum(sizes), removed is None, tables))
    return reports


def _drop_numbered(project: Project, name: str) -> int:
    from seg_assets.delivery.opening import numbered_of, target_of  # late: few have one

    with target_of(project, name, RunControl()) as target:
        return numbered_of(project, target).drop_expired(project.names[name].retention_days)
