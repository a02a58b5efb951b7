"""A column rule that is added or changed later holds for the rows that were stored before it."""

import sqlite3
from contextlib import closing

import pyarrow as pa
import pytest

from seg_assets.commands.listing import listed
from seg_assets.commands.restore import restore
from seg_assets.core.errors import ConfigError
from seg_assets.lake.table import LakeTable
from seg_assets.schema.keyed_hash import hashed
from seg_assets_tests.contract.conftest import over
from seg_assets_tests.projects import in_order

KEY, OTHER_KEY = "k" * 32, "o" * 32
HASHED = {"rename": {"note": "remark"}, "mask": {"remark": "hash"}}
TARGET = {"destination": {"connection": "wh"}}


@pytest.fixture
def ruled(kind, monkeypatch):
    """The kind, in a project with a `mask_key` and the connection `wh`."""
    write, url = kind.sandbox.write, f"sqlite:///{kind.sandbox.folder}/wh.db"

    def with_key(connections, **project):
        connections = {**connections, "wh": {"url": url}}
        return write(connections=connections, mask_key="${MASK_KEY}", **project)

    monkeypatch.setenv("MASK_KEY", KEY)
    monkeypatch.setattr(kind.sandbox, "write", with_key)
    return kind


def purge(kind):
    """From now on only the lake has the first day, where the kind allows that."""
    if kind.keeps_rows and kind.can_change_rows:
        define, kind.define = kind.define, lambda: None
        kind.purge()
        kind.define = define


def with_hashes(rows, key=KEY):
    notes = hashed(pa.array([row[-1] for row in rows], pa.string()), key).to_pylist()
    return in_order((row[0], note) for row, note in zip(rows, notes, strict=True))


def delivered(kind, columns):
    with closing(sqlite3.connect(kind.sandbox.folder / "wh.db")) as target:
        return in_order(target.execute(f"select {columns} from t"))


@over()
def test_later_rules_reach_kept_rows_the_history_and_the_destination(ruled):
    sandbox, always = ruled.sandbox, {"history": True, **TARGET}
    ruled.define(**always)
    sandbox.run()
    earlier = list(ruled.rows)
    if ruled.can_change_rows:
        ruled.change(2)
        sandbox.run()
    purge(ruled)
    validity = sandbox.rows("id", "_valid_from", "_valid_to", name="t_history")

    ruled.define(**HASHED, **always)
    assert any("note is masked" in warning for warning in sandbox.plan().warnings)
    assert any("clean t --now" in warning for warning in sandbox.run().warnings)

    assert sandbox.rows("id", "remark") == delivered(ruled, "id, remark") == with_hashes(ruled.rows)
    assert sandbox.rows("id", "remark", name="t_history") == with_hashes([*{*earlier, *ruled.rows}])
    assert "note" not in sandbox.table().column_names + sandbox.table("t_history").column_names
    assert not sandbox.run().changed

    ruled.define(rename={"note": "text"}, mask={"text": "hash"}, **always)
    sandbox.run()
    assert sandbox.rows("id", "text") == delivered(ruled, "id, text") == with_hashes(ruled.rows)

    ruled.define(exclude_columns=["note"], **always)
    sandbox.run()
    assert "text" not in sandbox.table().column_names + sandbox.table("t_history").column_names
    assert delivered(ruled, "distinct text") == [(None,)]
    assert sandbox.rows("id", "_valid_from", "_valid_to", name="t_history") == validity


@pytest.mark.slow
@over()
def test_hashes_never_mix_with_raw_values_or_those_of_another_key(ruled, monkeypatch):
    sandbox = ruled.sandbox
    ruled.define(**HASHED)
    sandbox.run()
    ruled.define(rename=HASHED["rename"])
    assert "its `mask` was removed" in sandbox.attempt().error

    ruled.define(**HASHED)
    monkeypatch.setenv("MASK_KEY", OTHER_KEY)
    with pytest.raises(ConfigError, match=r"`mask_key` is not the key.*run t --full"):
        sandbox.plan()
    assert "`mask_key` is not the key" in sandbox.attempt().error
    assert sandbox.rows("id", "remark") == with_hashes(ruled.rows)

    sandbox.run(full=True, allow_shrink=True)
    assert sandbox.rows("id", "remark") == with_hashes(ruled.rows, OTHER_KEY)


only_windows = pytest.mark.parametrize("kind", ["windows"], indirect=True)


@only_windows
def test_a_failed_commit_changes_nothing_and_hashes_nothing_twice(ruled, monkeypatch):
    sandbox = ruled.sandbox
    sandbox.run()
    purge(ruled)
    ruled.define(**HASHED)
    with monkeypatch.context() as patch:
        patch.setattr(LakeTable, "_commit", lambda *_, **__: 1 / 0)
        assert "ZeroDivisionError" in sandbox.attempt().error
    assert ruled.is_current()

    sandbox.run()
    assert sandbox.rows("id", "remark") == with_hashes(ruled.rows)


@only_windows
def test_a_missing_key_is_an_error(ruled, monkeypatch):
    ruled.define(**HASHED)
    ruled.sandbox.run()
    monkeypatch.delenv("MASK_KEY")

    assert "MASK_KEY" in ruled.sandbox.attempt().error


@only_windows
def test_a_rule_that_matches_nothing_leaves_the_stored_rows_alone(ruled):
    ruled.sandbox.run()
    ruled.define(exclude_columns=["note", "nothing"])

    assert "matches none" in ruled.sandbox.attempt().error
    assert ruled.is_current()


@only_windows
def test_a_column_that_leaves_columns_leaves_old_windows(ruled):
    ruled.sandbox.run()
    purge(ruled)
    ruled.define(source={"connection": "db", "table": "t", "columns": ["ID", "t.day"]})
    ruled.sandbox.run()

    assert ruled.sandbox.rows() == in_order(row[:2] for row in ruled.rows)


@only_windows
def test_rows_staged_under_other_rules_are_not_published(ruled):
    sandbox = ruled.sandbox
    sandbox.run(stage_only=frozenset("t"), picked={"t": sandbox.plan().keys})
    ruled.first_day = 1
    ruled.define(**HASHED)
    sandbox.run()

    assert sandbox.rows("id", "remark") == with_hashes(ruled.of_day(1) + ruled.of_day(2))


@only_windows
def test_a_restored_version_gets_todays_rules(ruled):
    sandbox, earlier = ruled.sandbox, list(ruled.rows)
    sandbox.run()
    ruled.change(2)
    ruled.define(**HASHED)
    with pytest.raises(ConfigError, match="Apply them first"):
        restore(sandbox.project, "t", 0)
    sandbox.run()

    restore(sandbox.project, "t", 0, allow_shrink=True)
    assert sandbox.rows("id", "remark") == with_hashes(earlier)
    sandbox.run()
    assert sandbox.rows("id", "remark") == with_hashes(ruled.rows)


@pytest.mark.parametrize("engine", ["sqlite", "postgres", "mariadb"])
def test_a_rule_in_defaults_has_to_match_some_table_and_go_on_matching(sandbox, request, engine):
    database = request.getfixturevalue(engine)
    database.execute(
        *(f"drop table if exists rule_{name}" for name in "ab"),
        "create table rule_a (id int primary key, code int)",
        "create table rule_b (id int primary key, email text)",
        "insert into rule_a values (1, 5)",
        "insert into rule_b values (1, 'ann@example.com')",
    )

    def define(column, **own):
        shop = {"connection": "db", "include": "rule_*", "tables": own}
        shop["defaults"] = {"mask": {column: "blank"}, "retries": 0}
        sandbox.write(connections={"db": {"url": database.url}}, databases={"shop": shop})

    define("emial")
    listed(sandbox.project, ["shop"], store=True)
    assert "matches no column of any table of shop" in sandbox.attempt("rule_a").error

    define("email")
    sandbox.run("rule_a")
    sandbox.run("rule_b")
    assert (sandbox.rows(name="rule_a"), sandbox.rows(name="rule_b")) == ([(1, 5)], [(1, None)])

    database.execute("alter table rule_b rename column email to mail")
    assert "no longer matches" in sandbox.attempt("rule_b").error
    define("email", rule_b={"mask": {"email": None, "mail": "blank"}})
    sandbox.run("rule_b")
    assert sandbox.rows("id", "mail", name="rule_b") == [(1, None)]


def test_a_tables_own_exclusions_add_to_its_databases(sandbox, sqlite):
    sqlite.execute("create table t (id int, ssn int, note int)", "insert into t values (1, 2, 3)")

    def columns(own):
        shop = {"connection": "db", "defaults": {"exclude_columns": "ssn"}}
        shop["tables"] = {"t": {"exclude_columns": own}}
        sandbox.write(connections={"db": {"url": sqlite.url}}, databases={"shop": shop})
        listed(sandbox.project, ["shop"], store=True)
        sandbox.run()
        return sandbox.table().column_names

    assert columns(["note"]) == ["id"]
    assert columns(["!ssn", "note"]) == ["id", "ssn"]


def test_a_later_hash_does_not_guess_how_a_deleted_file_spelled_a_value(sandbox):
    def define(**rules):
        table = {"source": {"path": "inbox/", "settle_seconds": 0}, **rules}
        sandbox.write(mask_key=KEY, tables={"t": table})

    (inbox := sandbox.folder / "inbox").mkdir(parents=True)
    for number in (1, 2):
        (inbox / f"{number}.csv").write_text(f"id,born\n{number},31/01/2024\n")
    define()
    sandbox.run()
    (inbox / "1.csv").unlink()

    define(mask={"born": "hash"})

    assert "without the spelling" in sandbox.attempt().error
    sandbox.run(full=True, allow_shrink=True)
    assert sandbox.rows("id", "born") == with_hashes([(1, None), (2, "31/01/2024")])


def test_a_hidden_error_of_the_server_keeps_its_code(sandbox, postgres):
    postgres.execute("create table t as select 1 as id, 'secret' as email")
    source = {"query": "select id, email, email::integer as n from t"}

    error = sandbox.define(postgres, source=source, mask={"email": "blank"}).attempt().error

    assert "22P02" in error and "secret" not in error


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["postgres", "mariadb"])
def test_a_target_follows_a_renamed_key_and_a_masked_number(sandbox, sqlite, request, engine):
    target = request.getfixturevalue(engine)
    target.execute("drop table if exists ruled")
    sqlite.execute("create table t (id int primary key, pin int)", "insert into t values (1, 42)")
    top = {"connections": {"db": {"url": sqlite.url}, "wh": {"url": target.url}}, "mask_key": KEY}
    settings = {"top": top, "destination": {"connection": "wh", "table": "ruled"}}
    sandbox.define(sqlite, **settings).run()

    sandbox.define(sqlite, rename={"id": "nr"}, mask={"pin": "hash"}, **settings).run()

    assert in_order(target.rows("select * from ruled")) == with_hashes([(1, "42")])


def test_a_history_knows_its_columns_by_the_sources_names_and_in_earlier_types(sandbox, sqlite):
    sqlite.execute(
        "create table t (id int primary key, TaxID text, ZipCode text)",
        "insert into t values (1, 'secret', '007')",
    )
    settings = {"naming": "snake_case", "history": True}
    sandbox.define(sqlite, **settings).run()
    sqlite.execute("update t set ZipCode = '8'")
    settings["types"] = {"ZipCode": "bigint"}
    sandbox.define(sqlite, **settings).run()
    assert "zip_code__text" in sandbox.table("t_history").column_names

    sandbox.define(
        sqlite, exclude_columns=["*xID", "ZipC*"], naming="snake_case", history=True
    ).run()

    assert sandbox.table("t_history").column_names == ["id", "_valid_from", "_valid_to"]


@pytest.mark.slow
@over(where=lambda kind: kind.can_change_rows)
def test_a_column_comes_back_when_it_is_no_longer_hidden(kind):
    for rules in ({"exclude_columns": ["note"]}, {"mask": {"note": "blank"}}):
        kind.define(**rules)
        kind.sandbox.run()
        kind.define()
        kind.sandbox.run()

        assert kind.is_current()
