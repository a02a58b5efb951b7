"""Remove the files that tables have not needed for `retention_days`."""

from collections.abc import Sequence

from seg_assets.config.project import Project
from seg_assets.engine.reports import Cleaned
from seg_assets.lake.retention import remove_expired
from seg_assets.lake.table import LakeTable


def clean(project: Project, names: Sequence[str] = ()) -> list[Cleaned]:
    reports = []
    for name in project.select(names):
        table = LakeTable(project.lake_uri, name)
        removed = remove_expired(table, project.names[name].retention_days)
        sizes = [entry.size for entry in (removed or {}).values()]
        reports.append(Cleaned(name, len(sizes), sum(sizes), busy=removed is None))
    return reports
