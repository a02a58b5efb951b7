"""Make a Delta log start at its current version, so that it has no statistics of earlier files.

A checkpoint takes over the table's definition, its files and the application transactions.
"""

import json
import re
from collections.abc import Mapping

import pyarrow as pa
import pyarrow.parquet as pq

from seg_assets.core.errors import LoadError
from seg_assets.lake.commits import LOG, commit_path
from seg_assets.lake.store import FileInfo, Store
from seg_assets.lake.table import LakeTable, Published

_POINTER = f"{LOG}/_last_checkpoint"
_FINISHED = re.compile(rf"{LOG}/(\d{{20}})\.(json|checkpoint\.parquet)")
_STATISTICS = ("stats", "stats_parsed")


def reset_log(
    table: LakeTable, published: Published, listed: Mapping[str, FileInfo]
) -> dict[str, FileInfo]:
    """Remove those of the log's `listed` files that this version does not need, and return them."""
    store, version = table.store, published.delta.version()
    if version:
        table.write_checkpoint(published)
        _clear_checkpoint(store, version)
        _clear_commit(store, version)
    removed = {}
    for path in sorted(listed):  # from the start, so that no reader meets a gap
        finished = _FINISHED.fullmatch(path)
        if path != _POINTER and not (finished and int(finished[1]) >= version):
            store.delete(path)
            removed[path] = listed[path]
    return removed


def _clear_checkpoint(store: Store, version: int) -> None:
    """Other tools record a removed file with its statistics, and a checkpoint repeats them."""
    path = f"{LOG}/{version:020}.checkpoint.parquet"
    try:
        actions = pq.read_table(pa.BufferReader(store.read(path) or b""))
    except pa.ArrowException:
        raise LoadError(
            f"{store.uri}/{path} is missing or damaged, so the log was left whole. Remove that "
            "checkpoint, and repeat this command."
        ) from None
    store.sync([path])
    stays = [
        not (remove and any(map(remove.get, _STATISTICS)))
        for remove in actions["remove"].to_pylist()
    ]
    # With no size in bytes, it is true of the file before and after. A crash may have left an
    # earlier pointer, whose checkpoint is about to go.
    store.write(_POINTER, json.dumps({"version": version, "size": sum(stays)}).encode())
    if not all(stays):
        pq.write_table(actions.filter(stays), buffer := pa.BufferOutputStream())
        store.write(path, buffer.getvalue().to_pybytes())


def _clear_commit(store: Store, version: int) -> None:
    lines = filter(bytes.strip, (store.read(commit_path(version)) or b"").split(b"\n"))
    actions = list(map(json.loads, lines))
    statistics = [action.get("remove", {}).pop("stats", None) for action in actions]
    if any(statistics):
        store.write(commit_path(version), "\n".join(map(json.dumps, actions)).encode())
