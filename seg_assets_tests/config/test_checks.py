"""What each kind of check means, and how a mistake in one is reported."""

import json

import pytest
from jsonschema import Draft202012Validator

import seg_assets
from seg_assets import models
from seg_assets.commands.listing import listed
from seg_assets.config.schema import schema_text
from seg_assets.core.errors import ConfigError
from seg_assets.pipeline.table_checks import checks_of

ROWS = [(1, "a", 1.0), (2, "a", None), (3, None, 0.0), (4, None, -0.0), (5, "b", -2.0)]


@pytest.fixture
def define(sandbox, sqlite):
    sqlite.execute("create table t (id integer primary key, name text, amount real)")
    sqlite.insert("t", ROWS)
    return lambda checks, **settings: sandbox.define(sqlite, checks=checks, **settings)


def line_of(sandbox, text):
    lines = sandbox.file.read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)


@pytest.mark.parametrize("grouped_at_once", [100, 1, 0])
def test_null_means_what_it_does_in_sql(define, sandbox, monkeypatch, grouped_at_once):
    monkeypatch.setattr("seg_assets.pipeline.check_queries._GROUPED_AT_ONCE", grouped_at_once)
    expected = [
        ({"unique": "name"}, False, 2),
        ({"unique": "amount"}, False, 2),
        ({"unique": ["name", "amount"]}, True, 0),
        ({"not_null": ["name", "amount"]}, False, 3),
        ({"rows": "t.amount >= 0 -- no debt"}, False, 1),
        ({"table": "count(distinct name) = 2"}, True, None),
        ({"table": "max(id) filter (id > 9) > 0"}, False, None),
    ]
    define({f"c{n}": check | {"warn": True} for n, (check, *_) in enumerate(expected)})

    results = sandbox.run().checks

    assert [(r.passed, r.failed_rows) for r in results] == [each[1:] for each in expected]
    assert results[0].sample == ({"name": "a"},)
    assert results[4].sample == ({"id": "5", "amount": "-2.0"},)


@pytest.mark.parametrize(
    ("check", "said"),
    [
        ({"unique": "nmae"}, "Did you mean name?"),
        ({"rows": "amout > 0"}, '"amout" not found'),
        ({"rows": "amount"}, "not true or false"),
        ({"rows": "sum(amount) > 0"}, "use `table`"),
        ({"table": "amount > 0"}, "outside an aggregate"),
        ({"rows": "id > 0; select 1"}, "one SQL expression"),
        ({"rows": "id > 0) or (true"}, "one SQL expression"),
        ({"rows": "id > 0, true"}, "one SQL expression"),
        ({"rows": "id > 0 from other"}, "one SQL expression"),
        ({"rows": "id in (from 'ids.csv')"}, "only its own table"),
        ({"rows": "json_serialize_plan('from t') is null"}, "only its own table"),
        ({"rows": "id > lag(id) over ()"}, "window function"),
    ],
)
def test_plan_finds_a_mistake_at_its_line(define, sandbox, check, said):
    define({"good": {"unique": "id"}, "wrong": check})

    with pytest.raises(ConfigError) as caught:
        sandbox.plan()

    assert f"segments.yaml:{line_of(sandbox, 'wrong')}: t: check wrong" in str(caught.value)
    assert said in str(caught.value)


def test_no_value_is_shown_of_a_table_without_previews(define, sandbox):
    define({"one": {"unique": "name"}, "paid": {"rows": "amount >= 0"}}, preview=False)
    stopped = sandbox.attempt()
    assert "\n" not in stopped.error and not any(result.sample for result in stopped.checks)

    define({"number": {"rows": "name::integer > 0"}}, preview=False)
    stopped = sandbox.attempt()
    assert stopped.misconfigured and "Conversion Error. Make it" in stopped.error


def test_a_tables_checks_are_merged_with_its_databases_by_name(define, sandbox, sqlite):
    shared = {"kept": {"unique": "missing"}, "own": {"unique": "name"}, "off": {"unique": "name"}}
    own = {"own": {"rows": "id > 0"}, "off": None}
    entry = {"connection": "db", "defaults": {"checks": shared}, "tables": {"t": {"checks": own}}}
    sandbox.write(connections={"db": {"url": sqlite.url}}, databases={"shop": entry})

    checks = checks_of(listed(sandbox.project, [], store=True), "t")

    assert [check.rule for check in checks.values()] == ["unique: missing", "rows: id > 0"]
    assert f"segments.yaml:{line_of(sandbox, 'kept')}: " in sandbox.attempt().error
    Draft202012Validator(json.loads(schema_text())).validate(json.loads(sandbox.file.read_text()))


def test_the_models_explain_a_wrong_check():
    with pytest.raises(ConfigError, match="exactly one of"):
        models.Check(unique="id", rows="id > 0")
    with pytest.raises(ConfigError, match="Did you mean unique"):
        models.Check(uniqe="id")
    with pytest.raises(ConfigError, match="built-in"):
        models.Transform(sql="select 1", checks={"freshness": models.Check(unique="id")})


def test_a_file_that_lacks_a_column_has_null_there(sandbox):
    checks = {"full": {"not_null": "copies"}, "one": {"unique": "key"}, "low": {"rows": "key < 2"}}
    table = {
        "source": {"path": "in/", "settle_seconds": 0},
        "segmentation": {"type": "files"},
        "checks": {name: check | {"warn": True} for name, check in checks.items()},
    }
    sandbox.write(tables={"t": table})
    (inbox := sandbox.folder / "in").mkdir()
    (inbox / "a.csv").write_text("key,name\n1,a\n2,b\n")
    assert "no column copies" in sandbox.attempt().error
    (inbox / "b.csv").write_text("key,name,copies\n1.0,c,7\n2.5,d,7\n")

    assert [result.failed_rows for result in sandbox.run().checks] == [2, 2, 2]


def test_two_checks_that_dagster_would_name_alike_are_refused(sandbox, sqlite):
    def table(check):
        return {"source": {"connection": "db", "table": "t"}, "checks": {check: {"unique": "id"}}}

    tables = {"order": table("lines_unique"), "order_lines": table("unique")}
    sandbox.write(connections={"db": {"url": sqlite.url}}, tables=tables)

    with pytest.raises(ConfigError, match="Rename one of them"):
        seg_assets.load_definitions(sandbox.file)
