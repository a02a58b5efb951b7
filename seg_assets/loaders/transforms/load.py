"""One attempt at a transform: compute what changed, and publish."""

from contextlib import ExitStack, closing
from datetime import UTC, datetime
from typing import Any

from xxhash import xxh3_64

from seg_assets.core.errors import LoadError
from seg_assets.core.plan import Segment
from seg_assets.core.slices import Whole
from seg_assets.lake.records import TRANSFORM_LAYOUT, DataFile, Failure, Manifest, SegmentRecord
from seg_assets.lake.retention import lease
from seg_assets.lake.state import State
from seg_assets.lake.store import Store
from seg_assets.lake.writer import columns_of
from seg_assets.loaders.transforms.plan import TransformPlan, building, published_inputs
from seg_assets.pipeline.attempt import Attempt
from seg_assets.pipeline.journal import Journal
from seg_assets.pipeline.lake_tables import lake_table
from seg_assets.pipeline.publish import publish, with_published_files
from seg_assets.pipeline.reports import RowsRead, TableRun
from seg_assets.pipeline.snapshots import Snapshots


class TransformLoad(Attempt):
    def _run(self, state: State, snapshots: Snapshots, *, thorough: bool) -> TableRun:
        project, name = snapshots.project, self.name
        with ExitStack() as stack:
            for table in project.upstream(name):  # so that their files stay while they are read
                stack.enter_context(lease(lake_table(project, table)))
            inputs = published_inputs(project, name)
            build = stack.enter_context(
                building(project, name, state, inputs, self.options, self.control)
            )
            self.announce(build.plan())
            data_files, errors = self._compute(build)
            columns = columns_of(build.runner.schema)

        records = [
            SegmentRecord(
                Segment(own.key, Whole()), data_files[own.key], build.started, own.fingerprint
            )
            for own in build.chosen
            if own.key in data_files
        ]
        records, memo = _settled(records, build)
        stage_only = name in self.options.stage_only
        journal = Journal(state, TRANSFORM_LAYOUT, picked=stage_only)
        if stage_only or errors:
            failures = [Failure(key, error, datetime.now(UTC)) for key, error in errors.items()]
            waiting = state.waiting(TRANSFORM_LAYOUT).failures
            news = tuple(r for r in records if r.key not in build.current or r.key in waiting)
            journal.note(news, failures)
        self.check_failures()
        if stage_only:
            return self.report()
        self.control.check()
        manifest = Manifest(columns, tuple(records), build.started, TRANSFORM_LAYOUT, memo=memo)
        manifest, changed = publish(project, state, manifest, self.options)
        journal.close(())
        return self.published(manifest, changed=changed)

    def _compute(self, build: TransformPlan) -> tuple[dict[str, DataFile], dict[str, str]]:
        data_files = {key: record.data_file for key, record in build.current.items()}
        errors = {}
        for key, data_file in data_files.items():
            self.tell(key, data_file, "unchanged")
        stale = [own for own in build.chosen if own.key not in data_files]

        def progress(rows: int) -> None:
            self.control.emit(RowsRead(self.name, rows))

        with closing(build.compute(stale, build.state.table.store, progress)) as results:
            for own, result in results:
                if isinstance(result, LoadError):
                    errors[own.key] = str(result)
                    self.tell(own.key, str(result), "failed")
                else:
                    data_files[own.key] = result
                    self.tell(own.key, result, "read")
        return data_files, errors


def _settled(
    records: list[SegmentRecord], build: TransformPlan
) -> tuple[list[SegmentRecord], dict[str, Any]]:
    """With the published file wherever it is as good as the new one, and the memo to keep."""
    state, runner = build.state, build.runner
    known = list(with_published_files(records, state, build.options))
    inherits = runner.orders and build.partitioning.strategy.kind != "timestamp"
    if len(records) != 1 or not (runner.query.sorts or inherits):
        return known, build.memo
    # A part's version ignores the order of its rows.
    before = state.manifest.memo.get("order") if state.manifest else None
    path = records[0].data_file.path
    stands = before and state.manifest and path in state.manifest.paths
    order = before if stands else _file_hash(state.table.store, path)
    return known if order == before else records, build.memo | {"order": order}


def _file_hash(store: Store, path: str | None) -> str:
    hasher = xxh3_64()
    if path:
        with store.explained(), store.system.open_input_file(store.locate(path)) as file:
            while block := file.read(2**22):
                hasher.update(block)
    return hasher.hexdigest()
