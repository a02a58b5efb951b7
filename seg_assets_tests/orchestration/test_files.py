"""The sensor on a table of files, and the runs that it asks for."""

import os
import threading

import boto3
import dagster as dg
import pytest
from dagster_aws.s3 import S3Resource
from moto.server import ThreadedMotoServer

from seg_assets.lake.retention import lease
from seg_assets.lake.table import LakeTable
from seg_assets.orchestration import run_history, sensors, time_limit
from seg_assets_tests.orchestration.conftest import failure
from seg_assets_tests.orchestration.test_sensors import KEYS, launch

FILES = {"type": "files"}
LINES = {"type": "lines", "chunksize": 1}
BAD = "id,x\n2,a\n3,b,c\n"


def watch(shop, segmentation=FILES, path="inbox/", settle=0, **settings):
    source = {"path": path, "settle_seconds": settle}
    return shop.define(orders={"source": source, "segmentation": segmentation, **settings})


def drop(shop, **files):
    (inbox := shop.config.with_name("inbox")).mkdir(exist_ok=True)
    for name, text in files.items():
        (inbox / f"{name}.csv").write_text(text)
    return inbox


@pytest.fixture
def no_wait(monkeypatch):
    monkeypatch.setattr(run_history, "RETRY_SECONDS", (0, 3600))


def test_one_run_loads_all_that_is_new_or_changed(shop):
    watch(shop)
    assert "Create the folder" in shop.tick(KEYS).skip_message
    drop(shop)
    assert "Nothing new" in shop.tick(KEYS).skip_message
    drop(shop, a="id\n1\n")
    launch(shop, shop.tick(KEYS))
    drop(shop, a="id\n10\n", b="id\n2\n", c="id\n3\n")

    tick = shop.tick(KEYS)

    assert shop.states() == {"a.csv": "MATERIALIZED", "b.csv": None, "c.csv": None}
    assert tick.run_requests[0].tags["seg_assets/only"] == "settled"
    assert launch(shop, tick).success
    assert (shop.ids(), set(shop.states().values())) == ([2, 3, 10], {"MATERIALIZED"})
    assert not shop.tick(KEYS).run_requests


def test_a_file_that_has_not_settled_launches_nothing(shop):
    watch(shop, settle=600)
    inbox = drop(shop, a="id\n1\n")

    assert not shop.tick(KEYS).run_requests
    os.utime(inbox / "a.csv", (1e9, 1e9))
    assert shop.tick(KEYS).run_requests


@pytest.mark.parametrize(
    ("path", "seconds"), [("inbox/", 5), ("s3://bucket/in/", 30), ("${NOT_SET}", 30)]
)
def test_a_server_is_listed_less_often_than_a_folder(shop, path, seconds):
    sensor = watch(shop, path=path).resolve_sensor_def(KEYS)

    assert sensor.minimum_interval_seconds == seconds


def test_a_bad_file_fails_its_partition_and_the_others_reach_the_assets_below(shop, no_wait):
    @dg.asset(deps=["orders"], automation_condition=dg.AutomationCondition.eager())
    def report(): ...

    both = dg.Definitions.merge(watch(shop), dg.Definitions(assets=[report]))
    before = dg.evaluate_automation_conditions(both, shop.instance)
    drop(shop, a="id,x\n1,a\n", b=BAD)

    result = launch(shop, shop.tick(KEYS))

    summary, cause = failure(result).split("\n")
    assert summary == "orders: 1 file could not be loaded, and the others are published."
    assert cause.startswith("  b.csv, line 3") and cause.count("b.csv") == 1
    log = [entry.user_message for entry in shop.instance.all_logs(result.run_id)]
    # Dagster logs the check's description, which has to stand alone on the check's page.
    assert all(line.startswith("Asset check") for line in log if "line 3" in line)
    assert (shop.ids(), shop.states()) == ([1], {"a.csv": "MATERIALIZED", "b.csv": "FAILED"})
    assert [check.passed for check in result.get_asset_check_evaluations()] == [False]
    after = dg.evaluate_automation_conditions(both, shop.instance, cursor=before.cursor)
    assert (before.total_requested, after.total_requested) == (0, 1)
    assert not shop.tick(KEYS).run_requests
    assert shop.states()["b.csv"] == "FAILED"

    drop(shop, b="id,x\n2,a\n")
    assert launch(shop, shop.tick(KEYS)).success
    assert (shop.ids(), shop.states()["b.csv"]) == ([1, 2], "MATERIALIZED")


@pytest.mark.parametrize(
    ("segmentation", "text"), [(FILES, BAD), (LINES, BAD), (LINES, 'id,x\n2,"never closed\n')]
)
def test_a_bad_file_alone_waits_until_it_changes(shop, no_wait, segmentation, text):
    watch(shop, segmentation)
    drop(shop, a=text)
    assert not launch(shop, shop.tick(KEYS)).success
    shown = shop.states()

    assert "on a change" in shop.tick(KEYS).skip_message
    assert shop.states() == shown
    drop(shop, a="id,x\n2,a\n")
    assert launch(shop, shop.tick(KEYS)).success
    assert not shop.tick(KEYS).run_requests


@pytest.mark.parametrize("end", [dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.SUCCESS])
def test_news_that_a_run_left_is_launched_again_ever_more_rarely(shop, no_wait, end):
    job = watch(shop).resolve_job_def("load_orders")
    drop(shop, a="id\n1\n")

    for _ in range(2):
        [request] = shop.tick(KEYS).run_requests
        shop.instance.create_run_for_job(job, tags=request.tags, status=end)

    assert "tried again in" in shop.tick(KEYS).skip_message


@pytest.fixture
def slow_listings(monkeypatch):
    """The sensor's listings, none of which ends before the test does."""
    started, over = [], threading.Event()
    monkeypatch.setattr(time_limit, "LISTING_SECONDS", 0.05)
    monkeypatch.setattr(
        sensors, "pending_changes", lambda *given: started.append(given) or over.wait()
    )
    yield started
    over.set()


def test_a_listing_that_is_slower_than_a_tick_is_left_to_a_run(shop, slow_listings, monkeypatch):
    watch(shop)
    drop(shop, a="id\n1\n")

    assert launch(shop, shop.tick(KEYS)).success
    assert (shop.ids(), shop.states()) == ([1], {"a.csv": "MATERIALIZED"})
    assert "too slow for a tick" in shop.tick(KEYS).skip_message

    monkeypatch.setattr(run_history, "UNLISTED_SECONDS", 0)
    drop(shop, bad=BAD)
    assert not launch(shop, shop.tick(KEYS)).success
    drop(shop, b="id\n2\n")
    launch(shop, shop.tick(KEYS))
    assert shop.ids() == [1, 2]
    assert len(slow_listings) == 1


def test_runs_that_list_and_fail_are_launched_ever_more_rarely(shop, slow_listings, monkeypatch):
    monkeypatch.setattr(run_history, "UNLISTED_SECONDS", 0)
    monkeypatch.setattr(run_history, "RETRY_SECONDS", (0, 3600))
    job = watch(shop).resolve_job_def("load_orders")

    for end in ("SUCCESS", "SUCCESS", "SUCCESS", "FAILURE", "FAILURE"):
        [request] = shop.tick(KEYS).run_requests
        shop.instance.create_run_for_job(job, tags=request.tags, status=dg.DagsterRunStatus[end])

    assert "A run will do it in 3" in shop.tick(KEYS).skip_message


def test_a_killed_run_holds_the_sensor_only_as_long_as_its_lease(shop, monkeypatch):
    job = watch(shop).resolve_job_def("load_orders")
    drop(shop, a="id\n1\n")
    shop.instance.create_run_for_job(job, status=dg.DagsterRunStatus.STARTED)

    assert "is loading" in shop.tick(KEYS).skip_message
    monkeypatch.setattr(run_history, "LEASE_SECONDS", -1)
    with lease(LakeTable(str(shop.config.with_name("lake")), "orders")):
        assert "is loading" in shop.tick(KEYS).skip_message
    assert shop.tick(KEYS).run_requests


def test_the_same_news_after_a_quiet_tick_is_news(shop):
    watch(shop, on_delete="remove")
    cursor = None
    for _ in range(2):
        inbox = drop(shop, a="id\n1\n", b="id\n2\n")
        launch(shop, shop.tick(KEYS, cursor))
        (inbox / "b.csv").unlink()
        launch(shop, shop.tick(KEYS, cursor))
        assert shop.ids() == [1]
        cursor = shop.tick(KEYS, cursor).cursor


@pytest.fixture
def endpoint():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()


def test_the_s3_resource_serves_ticks_and_runs_and_is_resolved_late(shop, endpoint, monkeypatch):
    client = boto3.client("s3", endpoint_url=endpoint)
    client.create_bucket(Bucket="dagster-inbox")
    client.put_object(Bucket="dagster-inbox", Key="in/a.csv", Body=b"id\n1\n2\n")
    # Should the resource be ignored, the default is this server too, under a path with no bucket.
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"{endpoint}/nowhere")
    resource = S3Resource(
        endpoint_url=dg.EnvVar("INBOX_ENDPOINT"),
        aws_access_key_id="inbox",
        aws_secret_access_key=dg.EnvVar("INBOX_SECRET"),
    )
    shop.define(s3=resource, orders={"source": {"path": "s3://dagster-inbox/in/"}})
    assert "INBOX_ENDPOINT" in shop.tick(KEYS).skip_message
    monkeypatch.setenv("INBOX_ENDPOINT", endpoint)
    monkeypatch.setenv("INBOX_SECRET", "not-for-the-log")

    assert launch(shop, shop.tick(KEYS)).success
    assert shop.ids() == [1, 2]
    assert "not-for-the-log" not in shop.everything_logged()
