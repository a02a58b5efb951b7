"""What a lake on S3 costs in requests, which neither its segments nor its history may raise."""

from uuid import uuid4

import dagster as dg
import pytest
from obstore.store import S3Store

import seg_assets
from seg_assets.commands.clean import clean
from seg_assets.commands.log import log
from seg_assets.commands.query import read_table
from seg_assets.commands.restore import restore
from seg_assets.commands.status import status
from seg_assets.core.errors import TransientError
from seg_assets.lake.manifests import ARCHIVES
from seg_assets.pipeline.lake_tables import lake_table, read_state
from seg_assets_tests.database.scenes import DAYS, RANGES, RECENT, fill, plain
from seg_assets_tests.lake.counting import counted_s3
from seg_assets_tests.projects import in_order

TRANSFORMS = {
    "mapped": "select id, n + 1 as m from t",
    "daily": "select day, count(*) as c, max(n) as m from t group by day",
    "total": "select max(n) as m from t",
}


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with counted_s3(tmp_path_factory.mktemp("s3")) as counted:
        yield counted


@pytest.fixture
def define(s3, sqlite, sandbox, monkeypatch):
    """Each call starts a new lake."""
    for name, value in s3.environment.items():
        monkeypatch.setenv(name, value)
    fill(sqlite)

    def new(segmentation, **settings):
        transforms = {name: {"sql": sql} for name, sql in TRANSFORMS.items()}
        top = {"lake": f"{s3.server.connection['url']}/{uuid4().hex}", "transforms": transforms}
        sandbox.define(sqlite, segmentation, top=top, **settings)

    return new


@pytest.fixture
def requests_of(s3):
    def during(action):
        s3.requests.clear()
        action()
        return [request for _, request in s3.requests]

    return during


@pytest.fixture
def commit(sqlite, sandbox):
    def change_and_run(times=1):
        for _ in range(times):
            sqlite.execute("update t set n = n + 1 where id = 39")
            assert sandbox.run().changed

    return change_and_run


@pytest.fixture
def costs(sandbox, requests_of, commit):
    looks = (sandbox.plan, lambda: status(sandbox.project, ["t"]), sandbox.run, commit)
    return lambda: [len(requests_of(action)) for action in looks]


def test_more_segments_cost_no_more_requests_but_one_for_each_new_file(
    define, sandbox, requests_of, costs
):
    found = []
    for segments in (2, 13):
        define(RANGES | {"partitions": segments})
        written = [r for r in requests_of(sandbox.run) if "/data/" in r and "?" not in r]
        assert len(written) == segments + 1  # and one with the proofs of their shared scan
        found.append(costs())

    assert found[0] == found[1]
    assert max(found[0]) <= 32


def test_a_longer_history_costs_no_more_requests(define, commit, costs):
    define(RANGES)
    commit(12)
    early = costs()
    commit(9)

    assert all(late <= own + 2 for late, own in zip(costs(), early, strict=True))


def test_a_large_record_is_read_in_one_piece(define, sandbox, requests_of):
    define(RANGES)
    store = lake_table(sandbox.project, "t").store
    store.write("large", data := bytes(2**21))

    assert len(requests_of(lambda: store.read("large"))) == 1
    assert (store.read("large"), store.read("absent")) == (data, None)


def test_a_run_leaves_the_sweep_to_a_later_one(define, sandbox, commit, requests_of):
    define(RANGES)
    commit(2)

    assert not [request for request in requests_of(sandbox.run) if "retired" in request]
    assert [
        request for request in requests_of(lambda: clean(sandbox.project)) if "retired" in request
    ]


def test_a_dagster_run_with_no_change_opens_only_the_files_of_its_preview(
    define, sandbox, requests_of
):
    define(RANGES | {"partitions": 20})
    sandbox.run()
    job = seg_assets.load_definitions(sandbox.file).resolve_job_def("load_t")

    opened = {r for r in requests_of(job.execute_in_process) if r.endswith(".parquet")}

    assert 0 < len({request.split()[1] for request in opened}) <= 10


def test_an_idle_transforms_sensor_lists_no_log_and_opens_no_table(
    define, sandbox, commit, requests_of
):
    define(RANGES)
    for name in ("t", *TRANSFORMS):
        sandbox.run(name)
    definitions = seg_assets.load_definitions(sandbox.file)
    sensor = definitions.resolve_sensor_def("seg_assets_transforms")
    instance = dg.DagsterInstance.ephemeral()

    def tick(cursor=None):
        with dg.build_sensor_context(instance, cursor, definitions=definitions) as context:
            return sensor.evaluate_tick(context)

    cursor = tick().cursor
    idle = requests_of(lambda: tick(cursor))
    commit()

    assert tick(cursor).run_requests
    failures = [r for r in idle if r.startswith("HEAD") and r.endswith("failed-load.json")]
    assert len(failures) == len(TRANSFORMS) and len(idle) - len(failures) <= 3 * 4
    assert not [r for r in {*idle} - {*failures} if r.endswith("_delta_log/") or "_segments" in r]


def test_transforms_follow_a_table_on_s3(define, sqlite, sandbox, commit, clock):
    clock("2024-01-10 12:00")
    define(DAYS)
    for _ in range(2):
        commit()
        for name, sql in TRANSFORMS.items():
            report = sandbox.run(name)
            rows = read_table(sandbox.project, name).drop_columns(["day"] * (name == "daily"))
            expected = plain(sqlite, sql.replace("select day,", "select"))
            assert in_order(row.values() for row in rows.to_pylist()) == expected
            assert (report.changed, sandbox.verify(name).ok) == (True, True)

    assert [sandbox.plan(name).strategy for name in TRANSFORMS] == [
        "mapping",
        "timestamp",
        "full_reduction",
    ]


def test_a_new_column_keeps_the_files_that_were_not_read(define, sqlite, sandbox, clock):
    clock("2024-01-10 12:00")
    define(DAYS, perimeter=RECENT, retention_days=0)
    sandbox.run()
    sqlite.execute("alter table t add column later integer")

    assert sandbox.run().count("read") == 2
    rows = read_table(sandbox.project, "t").select(["id", "later"]).to_pylist()
    assert in_order(row.values() for row in rows) == plain(sqlite, "select id, later from t")
    files = lake_table(sandbox.project, "t").store.list("_segments/data")
    assert sum(path.endswith(".parquet") for path in files) == 10


def test_a_file_too_large_for_one_copy_request_is_streamed(
    define, sqlite, sandbox, monkeypatch, requests_of
):
    define(RANGES)
    sandbox.run()
    store = lake_table(sandbox.project, "t").store
    path, entry = next(iter(store.list("_segments/data").items()))
    monkeypatch.setattr("seg_assets.net.object_store._LARGEST_COPY_BYTES", entry.size - 1)

    requests = requests_of(lambda: store.copy(path, "copy.parquet", entry.size))

    assert any(request.startswith("GET") for request in requests)
    assert store.read("copy.parquet") == store.read(path)


@pytest.mark.parametrize("request_name", ["head", "get_range"])
def test_a_file_that_s3_fails_to_serve_is_not_taken_for_damaged(
    define, sandbox, monkeypatch, request_name
):
    define(RANGES)
    sandbox.run()
    state = read_state(sandbox.project, "t")

    def fail(*_, **__):
        raise OSError("connection reset")

    with monkeypatch.context() as patch, pytest.raises(TransientError, match="connection reset"):
        patch.setattr(S3Store, request_name, fail)
        state.is_sound(state.records[0].data_file)

    assert state.is_sound(state.records[0].data_file)


def test_an_archived_version_is_compared_and_restored(
    define, sqlite, sandbox, commit, requests_of, monkeypatch
):
    monkeypatch.setattr("seg_assets.lake.manifests._NEVER_ARCHIVED", 1)
    monkeypatch.setattr("seg_assets.lake.manifests._PER_ARCHIVE", 2)
    define(RANGES | {"partitions": 20})
    sandbox.run()
    first = read_table(sandbox.project, "t").sort_by("id")
    commit(3)
    assert lake_table(sandbox.project, "t").store.list(ARCHIVES)

    requests = requests_of(lambda: seg_assets.read_changes("t", sandbox.file, since=0))

    # Two files of the segment, and none of the other nineteen.
    assert len({r.split()[1] for r in requests if "/data/" in r and "?" not in r}) == 2
    assert [entry.changes.updated for entry in log(sandbox.project, "t")] == [1, 1, 1, 0]
    assert read_table(sandbox.project, "t", at=0).sort_by("id") == first
    assert restore(sandbox.project, "t", 0).changes.updated == 1
    assert read_table(sandbox.project, "t").sort_by("id") == first
    assert sandbox.run().changed and sandbox.verify().ok
