"""What only a process of its own shows: imports, terminals, pipes and signals."""

import json
import os
import pty
import signal
import time
from contextlib import suppress

import pytest

from seg_assets_tests.cli.conftest import Ended
from seg_assets_tests.servers import PATIENCE_SECONDS

SESSIONS = (
    "select wait_event from pg_stat_activity "
    "where datname = current_database() and application_name = 'seg-assets'"
)


def wait_until(condition, patience=PATIENCE_SECONDS):
    deadline = time.monotonic() + patience
    while not (met := condition()) and time.monotonic() < deadline:
        time.sleep(0.05)
    return met


@pytest.mark.parametrize(
    ("argument", "needed", "unwanted"),
    [
        ("--help", "click", {"dagster", "pyarrow", "pandas", "pydantic", "duckdb"}),
        ("plan", "pyarrow", {"dagster", "pandas"}),
        ("run", "pyarrow", {"dagster", "pandas"}),
    ],
)
def test_a_command_imports_only_what_it_needs(spawn, orders, argument, needed, unwanted):
    process = spawn(argument, python=["-X", "importtime"])

    _, err = process.communicate(timeout=PATIENCE_SECONDS)

    # A refused import is listed too, but none of its submodules.
    modules = [line.rpartition("|")[2].strip() for line in err.splitlines()]
    packages = {module.partition(".")[0] for module in modules if "." in module}
    assert process.returncode == 0
    assert needed in packages
    assert not packages & unwanted


def test_a_terminal_gets_a_bar_and_its_cursor_back(spawn, orders):
    ours, theirs = pty.openpty()
    process = spawn("run", "--json", stderr=theirs, env=os.environ | {"TERM": "xterm"})
    os.close(theirs)
    drawn = b""
    with open(ours, "rb", buffering=0) as terminal, suppress(OSError):
        while chunk := terminal.read(4096):
            drawn += chunk

    assert "━" in drawn.decode()
    assert b"2/2 segments, 3/3 rows" in drawn
    assert drawn.rindex(b"\x1b[?25h") > drawn.rindex(b"\x1b[?25l")
    assert json.load(process.stdout)["tables"][0]["published"]


def test_a_closed_pipe_ends_a_query_quietly(spawn, orders):
    process = spawn("query", "from range(1_000_000_000_000)", "--format", "csv")
    assert process.stdout.readline() == "range\n"

    process.stdout.close()

    assert process.wait(PATIENCE_SECONDS) == 128 + signal.SIGPIPE
    assert process.stderr.read() == ""


def stopped_run(spawn, postgres, sandbox, stop, pause):
    """Stop a run while two workers read a view that takes `pause` seconds for each row."""
    postgres.execute(
        "create table ids as select generate_series(1, 2000) as id",
        f"""create function slowly(id int) returns text stable language sql as $$
            select repeat('x', 9000)
            from pg_sleep(case when current_query() ilike 'copy%' then {pause} else 0 end)
            $$""",
        "create view t as select id, slowly(id) as text from ids",
    )
    sandbox.define(postgres, {"type": "range", "column": "id", "partitions": 2})
    # Whoever runs the tests in the background of a shell has Ctrl-C ignored.
    process = spawn(
        "run",
        "--workers=2",
        "--json",
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert wait_until(lambda: postgres.rows(SESSIONS).count(("PgSleep",)) == 2)
    process.send_signal(stop)
    # Workers inherit stderr, so it ends only when the last of them has.
    out, err = process.communicate(timeout=PATIENCE_SECONDS)
    return Ended(process.returncode, out, err)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM], ids=lambda stop: stop.name)
def test_a_stopped_run_leaves_no_worker_and_no_transaction(spawn, postgres, sandbox, stop):
    ended = stopped_run(spawn, postgres, sandbox, stop, pause=0.2)

    assert ended.status == 128 + stop
    assert ended.json["error"] == f"Stopped by {stop.name}."
    assert "Traceback" not in ended.err
    assert wait_until(lambda: not postgres.rows(SESSIONS))
    assert not (sandbox.folder / "lake/t/_delta_log").exists()
    assert not list(sandbox.folder.glob("lake/t/_segments/runs/*"))


def test_a_stopped_run_ends_a_statement_that_sends_nothing(spawn, postgres, sandbox):
    stopped_run(spawn, postgres, sandbox, signal.SIGINT, pause=600)

    assert wait_until(lambda: not postgres.rows(SESSIONS))
