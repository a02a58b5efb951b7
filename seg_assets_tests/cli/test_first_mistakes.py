"""The mistakes of a first hour. Each message has the way out."""

import sys
import types
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest

from seg_assets.cli.progress import Progress
from seg_assets.core.secrets import redact
from seg_assets.pipeline.reports import TablePlan


def test_init_takes_the_path_of_a_sqlite_file(cli, sandbox, orders):
    sandbox.file.unlink()

    assert cli("init", orders.url.removeprefix("sqlite:///")).status == 0
    assert cli("run", "--json").table["rows"] == 4


@pytest.mark.parametrize("path", ["a.csv", "."])
def test_init_says_how_to_load_files(cli, sandbox, path):
    (sandbox.folder / "a.csv").write_text("n\n1\n")

    assert "give a table `source: {path: " in cli("init", path).err


@pytest.mark.parametrize("url", ["orders", "sqlite:///gone", "postgresql://u@127.0.0.1:1/d"])
def test_init_blames_its_argument_and_no_setting(cli, url):
    said = cli("init", url).err

    assert "the argument" in said and "single quotes" in said and "`connections." not in said


def test_the_example_url_is_not_masked_and_its_likes_are():
    example = "Write it as sftp://user:password@host/folder/, with"

    assert redact(example) == example
    assert redact("x://user:password@hostile/d") == "x://user:***@hostile/d"
    assert redact("x://user:password@host/tail@real/d") == "x://user:***@real/d"


def test_a_project_in_a_folder_above_is_named(cli, sandbox, orders, monkeypatch):
    (sandbox.folder / "inbox").mkdir()
    monkeypatch.chdir("inbox")

    ended = cli("run")

    assert ended.status == 2 and "Did you mean -c ../segments.yaml?" in ended.err


@pytest.mark.parametrize("name", ["segments.yml", "segments.yaml.txt"])
def test_a_project_with_another_ending_is_named(cli, sandbox, orders, name):
    sandbox.file.rename(name)

    assert f"Did you mean -c {name}?" in cli("plan").err


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("tables:\n\tt: {}", ":2: this is not valid YAML: the line is indented with a tab"),
        ("```yaml\ntables: {}\n```", ":1: this is not valid YAML: ``` is Markdown"),
        ("tables:\n  t:\n    source: {}\n   retries: 1", "Line this key up"),
        ("lake: ${NOT_SET_BY_ANYONE}\ntables: {t: {source: {path: .}}}", "named exactly .env"),
    ],
)
def test_a_slip_in_the_file_is_named(cli, sandbox, text, told):
    sandbox.file.write_text(text)

    assert told in cli("plan").err


def test_plan_checks_a_schedule_and_says_what_runs_it(cli, sandbox, orders):
    sandbox.define(orders, schedule="0 25 * *")
    ended = cli("plan")
    assert ended.status == 2 and "is not a cron schedule" in ended.err

    sandbox.define(orders, schedule="0 2 * * *")
    assert "Schedule: 0 2 * * * (UTC), while `seg-assets ui`" in cli("plan").out


@pytest.mark.parametrize(
    ("sql", "hint"),
    [
        ('select id from t where country = "FR"', "For text, write 'FR'."),
        ('select date_trunc("month", day) as month from t group by 1', "For text, write 'month'."),
        ("select to_char(day, 'YYYY') as y from t", "whatever the source is. Write strftime("),
        ("select id::regclass as c from t", "This SQL runs in DuckDB"),
    ],
)
def test_habits_from_other_databases_get_a_hint(cli, sandbox, orders, sql, hint):
    sandbox.define(orders, top={"transforms": {"x": {"sql": sql}}})

    assert hint in cli("run").err
    assert hint in cli("query", sql).err
    assert "Double quotes" not in cli("query", "select contry from t").err


def test_a_transform_is_verified_against_its_query(cli, sandbox, orders):
    daily = {"sql": "select day, count(*) as n from t group by 1"}
    sandbox.define(orders, top={"transforms": {"x": daily}})
    cli("run")
    assert cli("verify", "x").out == "x: matches its query (3 rows)\n"

    orders.execute("delete from t where id = 1")
    cli("run", "t")
    sandbox.define(orders, top={"transforms": {"x": {"sql": daily["sql"] + " having n > 1"}}})
    assert cli("verify", "x").out.startswith("x: differs from its query\n")


def test_an_account_that_fails_in_each_window_is_told_once_and_whole(cli, sandbox, monkeypatch):
    cause = "refused, " * 20 + "so renew the token"

    def read(segment):
        if segment.account.name == "b":
            raise ValueError(cause)
        return pa.table({"day": [segment.first_day]})

    monkeypatch.setitem(sys.modules, "two_accounts", types.SimpleNamespace(read=read))
    start = datetime.now(UTC).date() - timedelta(days=3)
    table = {
        "source": {"connection": "c", "function": "two_accounts:read"},
        "segmentation": {"type": "workflow_dates", "start": start},
        "retries": 0,
    }
    sandbox.write(connections={"c": {"accounts": ["a", "b"]}}, tables={"t": table})

    ended = cli("run")

    assert ended.status == 1
    assert "; segments: 4 read but for the failed accounts, 0 unchanged (" in ended.out
    assert ended.err.count(cause) == 1
    assert ended.err.count("failed for the same reason as ") == 3
    assert cli("status").out.count(cause) == 1


def test_a_warning_is_told_once_though_nothing_is_read(capsys):
    plan, progress = TablePlan("t", "files", 0, (), (), 0, 1, "", ("a file is gone.",)), Progress()

    progress.show(plan)
    progress.show(plan)

    assert capsys.readouterr().err == "t: warning: a file is gone.\n"
