"""Whatever ends a merge, the old table stands and the next run completes it."""

import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from seg_assets.destinations.connect import open_database
from seg_assets_tests.destinations.conftest import COLUMNS
from seg_assets_tests.servers import PASSWORD, PATIENCE_SECONDS

WAITING = {
    "postgres": "select 1 from pg_stat_activity where wait_event_type = 'Lock'",
    "mariadb": "select 1 from information_schema.processlist where info like 'INSERT%UNION%'",
}


@pytest.mark.parametrize(
    ("pipe", "ending"),
    [("postgres", signal.SIGKILL), ("mariadb", signal.SIGINT)],
    indirect=["pipe"],
)
def test_a_run_that_is_ended_in_the_merge(pipe, ending):
    sandbox = pipe.define()
    sandbox.run()
    before = pipe.expected()
    pipe.source.execute("update t set n = 0")
    start = "import signal; signal.signal(2, signal.default_int_handler); import sys; "
    start += "from seg_assets.cli.main import main; sys.exit(main())"
    with closing(pipe.target.connect()) as holder:
        holder.cursor().execute("select * from bkpf where id = 12 for update")
        command = [sys.executable, "-c", start, "run", "-c", sandbox.file]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            deadline = time.monotonic() + PATIENCE_SECONDS
            while not pipe.target.rows(WAITING[pipe.target.engine]):
                assert process.poll() is None and time.monotonic() < deadline
                time.sleep(0.05)
            process.send_signal(ending)
            said = process.communicate(timeout=PATIENCE_SECONDS)[1]

    assert process.returncode and "Traceback" not in said and PASSWORD not in said
    assert pipe.rows() == before
    after = pipe.expected()
    (sandbox.folder / "source.db").unlink()
    sandbox.run(failed=True)
    assert pipe.rows() == after


def test_a_failure_in_the_last_segment(pipe):
    pipe.target.execute(f"create table bkpf ({COLUMNS.replace('n bigint', 'n decimal(5,0)')})")
    sandbox = pipe.define()
    sandbox.run()
    before = pipe.expected()
    pipe.source.execute("update t set n = 0", "update t set n = 1e18 where id = 12")

    assert "column n" in sandbox.attempt().error and pipe.rows() == before


def test_runs_at_once_with_one_connection_between_them(pipe):
    sandbox = pipe.define(limit=1)
    sandbox.run()
    pipe.source.execute("update t set n = 0 where id > 3")

    with ThreadPoolExecutor() as threads:
        reports = list(threads.map(lambda _: sandbox.attempt(), range(3)))

    assert sum(report.sent or 0 for report in reports) == 12
    assert pipe.rows() == pipe.expected()


@pytest.mark.parametrize("pipe", ["postgres", "mariadb"], indirect=True)
def test_a_merge_needs_no_second_slot(pipe):
    sandbox = pipe.define(limit=2)
    other = open_database("out", pipe.url, 2, sandbox.folder)

    with closing(other), other.slot("out", 2, time.sleep):
        assert sandbox.run().sent == 12

    assert pipe.rows() == pipe.expected()


def test_merges_take_turns_from_any_database_of_a_mysql_server(mariadb, mariadb_server, tmp_path):
    def never_wait(seconds):
        raise TimeoutError

    urls = (mariadb.url, mariadb_server.admin.url)
    one, other = (open_database("out", url, None, tmp_path) for url in urls)
    with closing(one), closing(other), one.merge_lock("t", never_wait), pytest.raises(TimeoutError):
        other.merge_lock("t", never_wait).__enter__()


def test_one_connection_for_the_source_and_the_destination(sandbox, database):
    database.execute("create table t (id integer)", "insert into t values (1), (2)")
    connections = {"db": {"url": database.url, "max_parallel": 1}}
    destination = {"connection": "db", "table": "copy"}
    ranges = {"type": "range", "column": "id", "partitions": 2}

    sandbox.define(database, ranges, destination=destination, top={"connections": connections})

    assert sandbox.run().sent == 2


@pytest.mark.parametrize("pipe", ["postgres", "mariadb", "pg8000"], indirect=True)
def test_a_refused_login_shows_no_password(pipe):
    error = pipe.define(url=pipe.url.replace(PASSWORD, f"{PASSWORD}2")).attempt().error

    assert "cannot connect to out" in error and PASSWORD not in error
