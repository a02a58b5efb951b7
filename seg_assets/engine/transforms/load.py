"""One attempt at a transform: compute what changed, and publish."""

from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime

from seg_assets.core.errors import LoadError
from seg_assets.core.plan import Segment
from seg_assets.core.slices import Whole
from seg_assets.engine.attempt import Attempt
from seg_assets.engine.merge import with_known_files
from seg_assets.engine.reports import RowsRead, TableRun
from seg_assets.engine.snapshots import Snapshots
from seg_assets.engine.transforms.building import LAYOUT, Build, building, published_inputs
from seg_assets.lake.records import Failure, Manifest, Note, Part, Receipt
from seg_assets.lake.retention import lease
from seg_assets.lake.state import State
from seg_assets.lake.table import LakeTable
from seg_assets.lake.writer import columns_of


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
        receipts = list(_with_known_files(receipts, state, build))
        if (read_only := name in self.options.read_only) or errors:
            failures = (Failure(key, error, datetime.now(UTC)) for key, error in errors.items())
            waiting = state.waiting(LAYOUT).failures
            news = tuple(r for r in receipts if r.key not in build.current or r.key in waiting)
            if news or errors:
                state.note(Note(LAYOUT, news, tuple(failures), read_only))
        self.check_failures()
        if read_only:
            return self.report()
        self.control.check()
        manifest = Manifest(columns, tuple(receipts), build.started, LAYOUT, memo=build.memo)
        manifest, changed = state.table.publish(manifest, state.published)
        with suppress(LoadError):  # a note that is older than the manifest has no effect
            state.tidy(LAYOUT, ())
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
                if isinstance(result, str):
                    errors[own.key] = result
                else:
                    parts[own.key] = result
                self.tell(own.key, result, "failed" if own.key in errors else "read")
        return parts, errors


def _with_known_files(receipts: list[Receipt], state: State, build: Build) -> tuple[Receipt, ...]:
    """A hash of rows ignores their order, so it cannot vouch for that of a new query."""
    before = state.manifest
    ordered = "order" in build.bench.project.query(build.name).sql.lower()
    if ordered and not (before and before.memo.get("code") == build.code):
        return tuple(receipts)
    return with_known_files(receipts, state)
