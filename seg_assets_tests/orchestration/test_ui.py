"""`seg-assets ui`, with the real webserver and daemon, driven as the browser drives it."""

import json
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection

import dagster as dg
import pytest

from seg_assets import ConfigError
from seg_assets.orchestration.ui import serve
from seg_assets_tests.orchestration.conftest import BY_COUNTRY

HOST = "127.0.0.1"
PATIENCE_SECONDS = 240
REPOSITORY = {"repositoryLocationName": "seg-assets", "repositoryName": "__repository__"}
UNASKED = ("load_inbox", "load_timed", "seg_assets_transforms")

RUNS = "{ runsOrError { ... on Runs { results { jobName status } } } }"
LAUNCH = """mutation($run: ExecutionParams!) { launchRun(executionParams: $run) { __typename } }"""
BACKFILL = """mutation($backfill: LaunchBackfillParams!) {
    launchPartitionBackfill(backfillParams: $backfill) { __typename } }"""
ASSET = """query($name: String!) { assetNodeOrError(assetKey: {path: [$name]}) { ... on AssetNode {
    partitionKeys staleStatus partitionStats { numMaterialized numFailed } } } }"""


def ask(port, query, **variables):
    with closing(HTTPConnection(HOST, port, timeout=PATIENCE_SECONDS)) as connection:
        body = json.dumps({"query": query, "variables": variables})
        connection.request("POST", "/graphql", body, {"Content-Type": "application/json"})
        answer = json.load(connection.getresponse())
    assert "errors" not in answer
    [value] = answer["data"].values()
    return value


def backfill(port, assets, keys):
    asked = {"assetSelection": [{"path": [name]} for name in assets], "partitionNames": keys}
    assert ask(port, BACKFILL, backfill=asked)["__typename"] == "LaunchBackfillSuccess"


def until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with suppress(ConnectionError):
            if found := condition():
                return found
        time.sleep(0.5)
    pytest.fail("Dagster did not get there.")


def finished_runs(port, count):
    """Oldest first, once there are that many beside those of the sensors and the schedule."""
    runs = ask(port, RUNS)["results"][::-1]
    assert "FAILURE" not in [run["status"] for run in runs]
    jobs = [run["jobName"] for run in runs if run["jobName"] not in UNASKED]
    return len(jobs) >= count and all(run["status"] == "SUCCESS" for run in runs) and jobs


def successes(port, job):
    return ask(port, RUNS)["results"].count({"jobName": job, "status": "SUCCESS"})


@contextmanager
def ui(config):
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "seg_assets", "ui", "-c", config, "--port", str(port)]
    with subprocess.Popen(command) as process:
        try:
            until(lambda: process.poll() is not None or ask(port, ASSET, name="orders"))
            assert process.poll() is None
            yield port
        finally:
            process.send_signal(signal.SIGTERM)
    assert process.returncode == 0
    with pytest.raises(ConnectionError):
        ask(port, RUNS)


def test_clicks_picked_partitions_dropped_files_schedules_and_transforms_all_run(shop):
    by_quarter = {"type": "range", "column": "day"}
    shop.define(
        {
            "transforms": {
                "tens": "select id * 10 as id from inbox",
                "top": "select max(id) as id from tens",
            }
        },
        orders={"segmentation": by_quarter},
        other={"segmentation": BY_COUNTRY},
        inbox={"source": {"path": "inbox/"}},
        timed={"source": {"connection": "shop", "table": "countries"}, "schedule": "* * * * *"},
    )
    (inbox := shop.config.with_name("inbox")).mkdir()
    (inbox / "a.csv").write_text("id\n1\n")

    with ui(shop.config) as port:
        selector = {
            **REPOSITORY,
            "jobName": "__ASSET_JOB",
            "assetSelection": [{"path": ["orders"]}],
        }
        assert ask(port, LAUNCH, run={"selector": selector})["__typename"] == "LaunchRunSuccess"
        until(lambda: finished_runs(port, 1))

        assert shop.ids() == [1, 2, 3, 4, 5, 6]
        segments = ask(port, ASSET, name="orders_segments")
        assert segments["partitionKeys"] == ["2024-Q1", "2024-Q2", "(null)"]
        assert segments["partitionStats"] == {"numMaterialized": 3, "numFailed": 0}
        assert ask(port, ASSET, name="orders")["staleStatus"] == "FRESH"

        until(lambda: successes(port, "load_inbox"))
        assert shop.ids("inbox") == [1]
        until(lambda: successes(port, "seg_assets_transforms"))
        (inbox / "b.csv").write_text("id\n2\n3\n")

        shop.database.execute("delete from orders where id in (2, 5)")
        backfill(port, ["orders_segments"], ["2024-Q1", "2024-Q2"])
        # This one merges by itself, so the sensor has to stay out of it.
        backfill(port, ["other_segments", "other"], ["DE", "ES"])

        jobs = until(lambda: finished_runs(port, 5))
        assert sorted(jobs) == ["__ASSET_JOB"] * 4 + ["load_orders"]
        assert shop.ids("other") == [1, 3, 4, 6]
        assert shop.ids() == [1, 3, 4, 6]
        assert ask(port, ASSET, name="orders")["staleStatus"] == "FRESH"
        with pytest.raises(ConfigError, match="running already"):
            serve(shop.config, 0)

        until(lambda: successes(port, "load_inbox") == 2)
        assert shop.ids("inbox") == [1, 2, 3]
        until(lambda: successes(port, "seg_assets_transforms") == 2)
        assert (shop.ids("tens"), shop.ids("top")) == ([10, 20, 30], [30])
        assert [ask(port, ASSET, name=n)["staleStatus"] for n in ("tens", "top")] == ["FRESH"] * 2
        until(lambda: successes(port, "load_timed") and finished_runs(port, 5))
        assert shop.status("timed").rows == 3

    with dg.DagsterInstance.from_config(str(shop.config.with_name(".dagster"))) as kept:
        scheduled = kept.get_runs_count(dg.RunsFilter(job_name="load_timed"))
        assert (kept.get_runs_count() - scheduled, kept.telemetry_enabled) == (9, False)


def test_a_port_in_use_is_told_before_dagster_starts(shop):
    shop.define(orders={"segmentation": BY_COUNTRY})

    with socket.create_server((HOST, 0)) as taken, pytest.raises(ConfigError, match="--port"):
        serve(shop.config, taken.getsockname()[1])
