"""Each distinct cause of a failure is printed once, and whole."""

import pytest

from seg_assets.cli.progress import Progress
from seg_assets.pipeline.reports import Retrying, SegmentRun, TablePlan, TableRun

SUMMARY = "t: 2 of 2 segments failed (a, b), so the table is unchanged."
GAVE_UP = "It failed 3 times, and `retries` allows no more."


def plan(table="t"):
    return TablePlan(table, "files", 0, (), (), 0, 1, "", ())


def failed(key, error, table="t"):
    return SegmentRun(table, key, "failed", "", "", error=error)


@pytest.fixture
def printed(capsys):
    def show(*events):
        progress = Progress()
        for event in (plan(), *events):
            progress.show(event)
        return capsys.readouterr().err.splitlines()

    return show


def test_a_bad_file_is_explained_once_by_run_and_by_status(cli, sandbox):
    (inbox := sandbox.folder / "inbox").mkdir()
    (inbox / "b.csv").write_text("id,x\n1,a\n2,b,c\n")
    source = {"path": "inbox/*.csv", "settle_seconds": 0}
    sandbox.write(tables={"t": {"source": source, "segmentation": {"type": "files"}}})

    ended = cli("run", "--json")

    cause = ended.table["failures"]["b.csv"]
    assert cause.startswith("b.csv, line 3") and cause in ended.json["error"]
    assert f"t: {cause}" in ended.err.splitlines()
    assert ended.err.count(cause) == cli("status").out.count(cause) == 1


def test_status_shows_a_later_failure_of_the_whole_run_too(cli, broken):
    cause = cli("run", "--json").table["failures"]["DE"]
    broken.execute("drop table t")
    later = cli("run", "--json").json["error"]

    out = cli("status").out

    assert (out.count(cause), out.count(later)) == (1, 1)


@pytest.mark.parametrize("key", ["a: ", ""])
def test_a_cause_of_several_lines_is_whole_even_if_another_shares_a_line(printed, key):
    one, two = "no x. Add it.\nHINT: look", "no y\nHINT: look"

    lines = printed(
        failed("a", one), failed("b", two), TableRun("t", error=f"{SUMMARY} {key}{one}")
    )

    assert "\n".join(lines) == f"t: a failed: {one}\nt: b failed: {two}\nError: {SUMMARY}"


def test_the_failure_of_a_destination_stays_in_the_error(printed):
    error = f"{SUMMARY} a: no x\nt: wh is down."

    assert printed(failed("a", "no x"), TableRun("t", error=error))[1:] == [
        f"Error: {SUMMARY}",
        "t: wh is down.",
    ]


def test_an_account_is_not_explained_again_beside_another(printed):
    lines = printed(failed("1", "b: no"), failed("2", "a: gone\nb: no"), failed("3", "a: gone"))

    assert lines == [
        "t: 1 failed: b: no",
        "t: 2 failed: a: gone",
        "t: 3 failed for the same reason as 2",
    ]


def test_a_new_cause_is_printed_however_many_segments_have_failed(printed):
    lines = printed(*(failed(str(n), "no x") for n in range(50)), failed("last", "no y"))

    assert (len(lines), lines[-1]) == (13, "t: last failed: no y")


def test_retries_give_their_cause_once(printed):
    lines = printed(
        Retrying("t", "timed out.", 0.5),
        Retrying("t", "timed out.", 1),
        failed("a", "the login timed out."),
        TableRun("t", error=f"t: timed out. {GAVE_UP}"),
    )

    assert lines == [
        "t: trying again in 0.5 s: timed out.",
        "t: trying again in 1.0 s",
        "t: a failed: the login timed out.",
        f"Error: t: the same error as above. {GAVE_UP}",
    ]


def test_tables_that_fail_alike_give_their_cause_once(printed):
    lines = printed(
        failed("a", "no x"),
        plan("u"),
        failed("a", "no x", "u"),
        *(TableRun(name, error=f"{name}: db is down.") for name in "vw"),
    )

    assert lines[1:] == [
        "u: a failed for the same reason as a of t",
        "Error: v: db is down.",
        "Error: w: failed for the same reason as v.",
    ]
