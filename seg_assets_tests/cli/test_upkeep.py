"""`remove`, `rename`, and what `status` says of tables that come and go."""

import io
from itertools import count

import pytest
from deltalake import write_deltalake

from seg_assets.lake import upkeep
from seg_assets.lake.retention import lease
from seg_assets.lake.store import LocalStore
from seg_assets.pipeline.lake_tables import lake_table
from seg_assets_tests.lake.test_object_store import bucket, client, endpoint, environment

__all__ = ["bucket", "client", "endpoint", "environment"]


@pytest.fixture
def define(sandbox, orders, tmp_path_factory):
    warehouse = tmp_path_factory.mktemp("warehouse") / "wh.db"
    warehouse.touch()

    def write(name, **top):
        table = {
            "source": {"connection": "db", "table": "t"},
            "history": True,
            "destination": {"connection": "wh", "table": "copy"},
        }
        connections = {"db": {"url": orders.url}, "wh": {"url": f"sqlite:///{warehouse}"}}
        sandbox.write(connections=connections, tables={name: table}, **top)

    return write


def files(sandbox):
    lake = sandbox.folder / "lake"
    return sorted(str(path.relative_to(lake)) for path in lake.rglob("*") if path.is_file())


@pytest.mark.parametrize("place", ["local", pytest.param("s3", marks=pytest.mark.slow)])
def test_a_renamed_table_is_not_loaded_again(cli, define, orders, place, request, monkeypatch):
    lake = "lake"
    if place == "s3":
        lake = f"s3://{request.getfixturevalue('bucket')}/lake"
        variables = request.getfixturevalue("environment")
        for name, value in {
            **variables,
            "AWS_ENDPOINT_URL_S3": variables["AWS_ENDPOINT_URL"],
        }.items():
            monkeypatch.setenv(name, value)
    define("t", lake=lake)
    assert cli("run").status == 0
    define("u", lake=lake)
    assert cli("status", "--json").json["not_in_project"] == ["t", "t_history"]

    assert cli("rename", "t", "u", "--yes").status == 0

    table, history = cli("run", "--json").json["tables"]
    assert (table["segments"]["read"], table["sent"], table["changed"]) == (0, 0, False)
    assert (history["name"], history["rows"], history["changed"]) == ("u_history", 4, False)
    assert cli("remove", "u", "--yes").out == "u: removed\nu_history: removed\n"
    define("v", lake=lake)
    assert cli("status", "--json").json["not_in_project"] == []


def test_nothing_goes_unasked_or_during_a_run(cli, define, sandbox, monkeypatch):
    define("t")
    cli("run")
    before = files(sandbox)

    asked = cli("remove", "t")
    assert asked.status == 2 and "t_history is deleted for good" in asked.err
    assert "4 rows" in asked.err and "--yes" in asked.err
    with lease(lake_table(sandbox.project, "t_history")):
        assert "a run is using t_history" in cli("remove", "t", "--yes").err
    assert "is not empty" in cli("rename", "t", "t_history", "--yes").err
    assert "not a table's name" in cli("rename", "t", "../out", "--yes").err
    assert "the lake has no table u" in cli("remove", "u", "--yes").err
    answers = io.StringIO("\ny\n")
    answers.isatty = lambda: True
    monkeypatch.setattr("sys.stdin", answers)
    assert cli("remove", "t").status == 1 and files(sandbox) == before
    assert cli("remove", "t").status == 0 and not list((sandbox.folder / "lake").iterdir())


def test_what_others_wrote_stays(cli, sandbox, orders):
    source = {"source": {"connection": "db", "table": "t"}}
    sandbox.define(orders, top={"tables": {"t": source, "t_history": source}})
    cli("run")
    write_deltalake(sandbox.folder / "lake/theirs", sandbox.table())
    (sandbox.folder / "lake/t/notes.txt").write_text("mine")
    kept = [path for path in files(sandbox) if not path.startswith("t/_")]

    assert "did not write" in cli("remove", "theirs", "--yes").err
    assert "notes.txt" in cli("remove", "t", "--yes").err
    assert files(sandbox) == kept and cli("status", "--json").json["not_in_project"] == []


def test_a_stopped_rename_is_finished_by_the_same_command(cli, define, sandbox, monkeypatch):
    define("t0")
    cli("run")
    for number, stop in enumerate(range(0, 1000, 3)):
        old, new, steps = f"t{number}", f"t{number + 1}", count()

        def stopping(action, steps=steps, stop=stop):
            def step(*arguments):
                if "/runs/" not in arguments[1] and next(steps) >= stop:
                    raise KeyboardInterrupt
                return action(*arguments)

            return step

        with monkeypatch.context() as patch:
            patch.setattr(upkeep, "_link", stopping(upkeep._link))
            patch.setattr(LocalStore, "write", stopping(LocalStore.write))
            patch.setattr(LocalStore, "delete", stopping(LocalStore.delete))
            is_whole = cli("rename", old, new, "--yes").status == 0
        if number == 3:
            assert "is being removed or renamed" in cli("run", "-c", str(sandbox.file)).err
            assert f"rename {old} {new}` has not finished" in cli("remove", new, "--yes").err
        assert is_whole or cli("rename", old, new, "--yes").status == 0
        define(new)
        assert {path.partition("/")[0] for path in files(sandbox)} == {new, f"{new}_history"}
        if is_whole:
            break
    assert number > 5 and cli("verify").status == 0


def test_a_gone_table_is_reported_until_it_is_removed(cli, sandbox, orders):
    orders.execute("create table other (id int)")
    top = {"databases": {"shop": {"connection": "db"}}, "transforms": {"x": "select * from nil"}}
    sandbox.write(connections={"db": {"url": orders.url}}, **top)
    assert "shop: its tables are not listed yet" in cli("status").out
    cli("run")
    orders.execute("drop table t")
    cli("run")
    said = cli("status").out
    assert "Gone from the source: t." in said and "Problem: segments.yaml" in said

    assert "cannot be loaded again" in cli("remove", "t", "--yes").err

    assert list(sandbox.project.tables) == ["other"]
