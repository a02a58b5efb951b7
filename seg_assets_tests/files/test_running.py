"""Bad files, picked segments, interrupted runs, worker processes and `verify`."""

import subprocess
import sys

import pytest

from seg_assets.cli.main import execute
from seg_assets.commands.plan import pending_changes
from seg_assets.commands.run import run
from seg_assets.pipeline.options import RunOptions
from seg_assets_tests.files.inbox import BROKEN, Inbox, read

LINES = {"type": "lines", "chunksize": 2}
KILLED_BEFORE_THE_COMMIT = """
import os, signal
from seg_assets.cli.main import execute
from seg_assets.lake.table import LakeTable
LakeTable._commit = lambda *_, **__: os.kill(os.getpid(), signal.SIGKILL)
execute(["run", "-c", "segments.yaml"])
"""


@pytest.fixture
def inbox(tmp_path):
    return Inbox(tmp_path).configure()


@pytest.mark.parametrize(("chunksize", "key"), [(1, "b.csv"), (3, "a.csv +")])
@pytest.mark.parametrize("bad", [BROKEN, "n\n1\nword\n"])
def test_a_bad_file_fails_by_name_and_keeps_its_earlier_rows(inbox, chunksize, key, bad):
    inbox.configure({"chunksize": chunksize}).put("a.csv", 1)
    inbox.put("b.csv", 2)
    inbox.run()
    inbox.put("b.csv", text=bad)
    inbox.put("c.csv", 3)

    for report in (inbox.attempt(), inbox.attempt(failed=True)):
        assert report.published
        assert "b.csv" in report.error
        assert [s.key for s in report.segments if s.error] == [key]
        assert inbox.held() == {"a.csv": [1], "b.csv": [2], "c.csv": [3]}
        assert inbox.states()[key] == "failed"
    assert pending_changes(inbox.project, "t")[1] == ()
    assert not inbox.verify().ok

    inbox.put("b.csv", 4)
    assert len(pending_changes(inbox.project, "t")[1]) == 1
    assert inbox.loaded(failed=True) == {"a.csv": [1], "b.csv": [4], "c.csv": [3]}
    assert set(inbox.states().values()) == {"published"}
    assert list(run(inbox.project, options=RunOptions(failed=True))) == []


def test_the_command_line_names_a_bad_file_until_it_is_gone(inbox, capsys):
    def cli(command):
        return execute([command, "-c", str(inbox.file)]), "".join(capsys.readouterr())

    inbox.put("bad.csv", text=BROKEN)
    for _ in range(2):
        status, said = cli("run")
        assert (status, "bad.csv" in said, "Traceback" in said) == (1, True, False)
        assert "bad.csv" in cli("status")[1]
        inbox.put("good.csv", 1)
    assert inbox.held() == {"good.csv": [1]}

    inbox.delete("bad.csv")
    assert [cli(command)[0] for command in ("run", "plan", "verify")] == [0, 0, 0]
    assert inbox.states() == {"good.csv": "published"}


def test_a_bad_line_blocks_a_table_that_is_split_by_lines(inbox):
    inbox.configure(LINES).put("a.csv", 1, 2, 3)
    inbox.run()
    inbox.put("a.csv", text="n,m\n4,4\n5,5\n6,6,6\n")
    report = inbox.attempt()

    assert not report.published
    assert "a.csv" in report.error
    assert inbox.states()["3-4"] == "failed"
    assert inbox.rows() == [(1,), (2,), (3,)]


@pytest.mark.parametrize(
    ("mode", "picked", "others"),
    [({}, "b.csv", ["a.csv"]), (LINES, "b.csv 1-2", ["a.csv 1-2", "b.csv 3-4"])],
)
def test_picked_segments_wait_for_the_merge(inbox, mode, picked, others):
    inbox.configure(mode).put("a.csv", 1)
    inbox.put("b.csv", 2, 3, 4)
    report = inbox.run(picked={"t": [picked]}, stage_only=frozenset("t"))

    assert (read(report), report.published) == ([picked], False)
    assert inbox.states() == {picked: "waiting"}
    assert read(inbox.run()) == others
    assert inbox.rows("n") == [(1,), (2,), (3,), (4,)]


def test_a_picked_file_that_changes_before_the_merge_is_read_again(inbox):
    inbox.put("a.csv", 1)
    inbox.run(picked={"t": ["a.csv"]}, stage_only=frozenset("t"))
    inbox.put("a.csv", 2)

    assert inbox.loaded() == {"a.csv": [2]}


def test_a_killed_run_changes_nothing_and_the_next_keeps_its_reads(inbox):
    inbox.put("a.csv", 1)
    inbox.run()
    inbox.put("a.csv", 2)
    inbox.put("b.csv", 3)
    killed = subprocess.run([sys.executable, "-c", KILLED_BEFORE_THE_COMMIT], cwd=inbox.folder)

    assert (killed.returncode, inbox.held()) == (-9, {"a.csv": [1]})
    inbox.put("c.csv", 4)
    assert read(inbox.run()) == ["c.csv"]
    assert inbox.held() == {"a.csv": [2], "b.csv": [3], "c.csv": [4]}


def test_worker_processes_give_the_same_table(inbox):
    inbox.configure({"chunksize": 2})
    for n in range(6):
        inbox.put(f"{n}.csv", n)
    inbox.put("6.csv", 6.5)
    inbox.put("7.csv", text=BROKEN)

    assert inbox.plan(workers=2).workers == 2
    assert "7.csv" in inbox.attempt(workers=2).error
    assert inbox.rows("n") == [(n,) for n in (0, 1, 2, 3, 4, 5, 6.5)]


@pytest.mark.parametrize("mode", [{}, LINES])
def test_verify_finds_what_differs(inbox, mode):
    inbox.configure(mode).put("a.csv", 1)
    inbox.put("b.csv", 2)
    inbox.put("c.csv", 3)
    inbox.run()
    assert inbox.verify().ok

    inbox.put("a.csv", 9)
    inbox.put("b.csv", 2, 2)
    inbox.put("d.csv", 4)
    problems = [segment.problem for segment in inbox.verify().segments]
    assert problems == ["values differ", "row counts differ", None, "not loaded"]
