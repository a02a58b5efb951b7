from datetime import UTC, datetime
from pathlib import Path


def test_status_before_the_first_run(cli, orders):
    ended = cli("status")

    assert (ended.status, ended.out.split(".")[0]) == (0, "t: not published yet")
    assert cli("status", "--json").table["rows"] is None


def test_status_gives_state_rows_and_age_without_the_source(cli, orders):
    cli("run")
    Path(orders.url.removeprefix("sqlite:///")).unlink()

    lines = [line.split()[:3] for line in cli("status").out.splitlines()]
    table = cli("status", "--json").table

    assert ["FR", "published", "2"] in lines
    assert {s["key"]: s["rows"] for s in table["segments"]} == {"FR": 2, "DE": 1}
    assert datetime.fromisoformat(table["checked_at"]) <= datetime.now(UTC)


def test_status_shows_what_failed_and_what_waits(cli, broken):
    cli("run")

    assert "Segments: 1 failed, 1 waiting." in cli("status").out


def test_verify_passes_after_a_run_and_not_before(cli, orders):
    assert cli("verify").status == 1
    cli("run")

    ended = cli("verify")

    assert (ended.status, ended.out) == (0, "t: matches its source (3 rows in 2 segments)\n")


def test_verify_names_the_segment_that_differs(cli, orders):
    cli("run")
    orders.execute("update t set day = '2030-01-01' where country = 'DE'")

    text, data = cli("verify"), cli("verify", "--json")

    assert (text.status, data.status, data.table["ok"]) == (1, 1, False)
    assert text.out.splitlines()[-1].split() == ["DE", "1", "1", "values", "differ"]
    assert [s["key"] for s in data.table["segments"] if s["problem"]] == ["DE"]
