"""One attempt at a transform: compute what changed, and publish."""

from contextlib import ExitStack, closing
from datetime import UTC, datetime
from typing import Any

from xxhash import xxh3_64

from seg_assets.core.errors import LoadError
from seg_assets.core.plan import Segment
from seg_assets.core.slices import Whole
from seg_assets.lake.records import TRANSFORM_LAYOUT, Failure, Manifest, Part, Receipt
from seg_assets.lake.retention import lease
from seg_assets.lake.state import State
from seg_assets.lake.store import Store
from seg_assets.lake.table import LakeTable
from seg_assets.lake.writer import columns_of
from seg_assets.loaders.transforms.plan import Build, building, published_inputs
from seg_assets.pipeline.attempt import Attempt
from seg_assets.pipeline.journal import Journal
from seg_assets.pipeline.publish import publish, with_published_files
from seg_assets.pipeline.reports import RowsRead, TableRun
from seg_assets.pipeline.snapshots import Snapshots


class TransformLoad(Attempt):
    def _run(self, state: State, snapshots: Snapshots, *, thorough: bool) -> TableRun:
        project, name = snapshots.project, self.name
        with ExitStack() as stack:
            for table in project.upstream(name):  # so that their files stay while they are read
                stack.enter_context(lease(LakeTable(project.lake_uri, table)))
            inputs = published_inputs(project, name)
            build = stack.enter_context(
                building(project, name, state, inputs, self.options, self.control)
            )
            self.announce(build.plan())
            parts, errors = self._compute(build)
            columns = columns_of(build.bench.schema)

        receipts = [
            Receipt(Segment(own.key, Whole()), parts[own.key], build.started, own.fingerprint)
            for own in build.chosen
            if own.key in parts
        ]
        receipts, memo = _settled(receipts, build)
        read_only = name in self.options.read_only
        journal = Journal(state, TRANSFORM_LAYOUT, picked=read_only)
        if read_only or errors:
            failures = [Failure(key, error, datetime.now(UTC)) for key, error in errors.items()]
            waiting = state.waiting(TRANSFORM_LAYOUT).failures
            news = tuple(r for r in receipts if r.key not in build.current or r.key in waiting)
            journal.note(news, failures)
        self.check_failures()
        if read_only:
            return self.report()
        self.control.check()
        manifest = Manifest(columns, tuple(receipts), build.started, TRANSFORM_LAYOUT, memo=memo)
        manifest, changed = publish(project, state, manifest, self.options)
        journal.close(())
        return self.published(manifest, changed=changed)

    def _compute(self, build: Build) -> tuple[dict[str, Part], dict[str, str]]:
        parts = {key: receipt.part for key, receipt in build.current.items()}
        errors = {}
        for key, part in parts.items():
            self.tell(key, part, "unchanged")
        stale = [own for own in build.chosen if own.key not in parts]

        def progress(rows: int) -> None:
            self.control.emit(RowsRead(self.name, rows))

        with closing(build.compute(stale, build.state.table.store, progress)) as results:
            for own, result in results:
                if isinstance(result, LoadError):
                    errors[own.key] = str(result)
                    self.tell(own.key, str(result), "failed")
                else:
                    parts[own.key] = result
                    self.tell(own.key, result, "read")
        return parts, errors


def _settled(receipts: list[Receipt], build: Build) -> tuple[list[Receipt], dict[str, Any]]:
    """With the published file wherever it is as good as the new one, and the memo to keep."""
    state, bench = build.state, build.bench
    known = list(with_published_files(receipts, state, build.options))
    inherits = bench.orders and build.partitioning.strategy.kind != "timestamp"
    if len(receipts) != 1 or not (bench.query.sorts or inherits):
        return known, build.memo
    # A part's version ignores the order of its rows.
    before = state.manifest.memo.get("order") if state.manifest else None
    path = receipts[0].part.path
    stands = before and state.manifest and path in state.manifest.paths
    order = before if stands else _file_hash(state.table.store, path)
    return known if order == before else receipts, build.memo | {"order": order}


def _file_hash(store: Store, path: str | None) -> str:
    hasher = xxh3_64()
    if path:
        with store.explained(), store.system.open_input_file(store.locate(path)) as file:
            while block := file.read(2**22):
                hasher.update(block)
    return hasher.hexdigest()
