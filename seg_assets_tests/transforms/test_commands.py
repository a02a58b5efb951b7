"""Transforms as the command line shows them."""

import json

import pytest

from seg_assets.cli.main import execute
from seg_assets.commands.plan import pending_changes
from seg_assets.loaders.transforms.inputs import strategy_of
from seg_assets.loaders.transforms.lineage import lineage_of
from seg_assets.pipeline.lake_tables import read_state
from seg_assets_tests.transforms.shop import BY_ID, MONTHLY


@pytest.fixture
def cli(sandbox, capsys):
    def call(*arguments):
        status = execute([*arguments, "-c", str(sandbox.file)])
        out, err = capsys.readouterr()
        assert "Traceback" not in err
        return status, out + err * ("--json" not in arguments)

    return call


def test_a_file_is_planned_before_its_inputs_exist_then_run_and_checked(shop, cli):
    (shop.sandbox.folder / "m.sql").write_text(f"-- by month\n{MONTHLY}; -- the end\n")
    shop.define(m="m.sql")

    [planned] = json.loads(cli("plan", "m", "--json")[1])["tables"]
    assert planned["strategy"] == "timestamp"
    assert planned["reason"] == "GROUP BY DATE_TRUNC('MONTH', ts)"
    assert "seg-assets run t" in cli("run", "m")[1]
    assert cli("run", "--workers", "1")[0] == cli("verify", "m")[0] == 0
    assert "2024-03-01" in cli("status", "m")[1]
    project = shop.sandbox.project
    state = read_state(project, "m")
    assert lineage_of(project, "m", state) == {"m": [("t", "ts")], "s": [("t", "x")]}
    assert pending_changes(project, "m")[1] == ()


@pytest.mark.parametrize("bounds", [{}, {"lower": 0}])
def test_a_range_of_numbers_is_never_taken_for_time(shop, cli, bounds):
    shop.define(BY_ID | bounds, m="select id, count(*) as n from t group by id")
    declared = strategy_of(shop.sandbox.project, "m")

    assert declared.kind == "full_reduction" or "only if" in declared.reason
    assert shop.sandbox.plan("m").strategy == "full_reduction"
    assert shop.run() == {"m": ["all"]}
    status, text = cli("run", "m", "--from", "2024-01-01")
    assert (status, "grouped by time" in text) == (2, True)


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ("select * from tt", "there is no table tt"),
        ("select * from m", "read each other"),
        ("delete from t", "one query"),
        ("select 1; select 2", "one query"),
        ("select from where", "not valid SQL"),
        ("missing.sql", "cannot read"),
    ],
)
def test_a_mistake_is_named_with_its_line_before_anything_runs(shop, cli, sql, cause):
    lines = shop.define(m=sql).sandbox.file.read_text().splitlines()
    line = next(n for n, text in enumerate(lines, 1) if '"m"' in text)

    status, text = cli("run")

    assert status == 2
    assert f"segments.yaml:{line}:" in text
    assert cause in text
    assert not (shop.sandbox.folder / "lake").exists()


@pytest.mark.parametrize(
    ("sql", "cause"),
    [("select id,\n nope\nfrom t", "LINE 2"), ("select x, id as X from t", "two columns")],
)
def test_a_mistake_in_columns_names_the_transform(shop, cli, sql, cause):
    shop.define(m=sql)

    status, text = cli("run", "--workers", "1")

    assert status == 2
    assert ": m: " in text
    assert cause in text


def test_the_plan_blames_a_lost_file_and_not_the_input(shop):
    shop.define(m="select count(*) as n from t").run()
    [path] = shop.sandbox.folder.glob("lake/m/_segments/data/*")
    path.unlink()

    [segment] = shop.sandbox.plan("m").segments

    assert (segment.read, segment.reason) == (True, "its file is missing or damaged")
