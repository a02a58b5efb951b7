import re

import pytest

from seg_assets.cli.init import TEMPLATE

EXAMPLES = re.findall(r"# (segmentation: .*)", TEMPLATE.read_text())


@pytest.fixture
def source(sqlite, monkeypatch):
    sqlite.execute(
        "create table orders (id integer, country text, created_at date)",
        "insert into orders values (1, 'FR', '2026-01-01'), (2, 'US', '2026-01-02')",
    )
    monkeypatch.setenv("SOURCE_URL", sqlite.url)


def test_the_template_runs_as_it_is(cli, source):
    assert cli("init").status == 0
    assert cli("run", "--json").table["rows"] == 2


@pytest.mark.parametrize("example", EXAMPLES)
def test_the_template_works_with_its_comments_taken_in(cli, source, sandbox, example):
    cli("init")
    text = sandbox.file.read_text().replace(f"# {example}", example)
    settings = r"# (?=parameters:|  start:|columns:|where:|schedule:|max_shrink:)"
    sandbox.file.write_text(re.sub(settings, "", text))

    table = cli("plan", "--json").table

    assert f"type: {table['strategy']}," in example
    assert sum(segment["rows"] for segment in table["segments"]) >= 1


def test_a_missing_variable_is_named_and_only_a_source_needs_it(cli, monkeypatch):
    monkeypatch.delenv("SOURCE_URL", raising=False)
    cli("init")

    ended = cli("plan")

    assert ended.status == 2
    assert "SOURCE_URL is not set" in ended.err
    assert cli("status").status == 0


def test_init_overwrites_nothing(cli, sandbox):
    sandbox.file.write_text("mine")

    assert cli("init").status == 2
    assert sandbox.file.read_text() == "mine"


def test_init_writes_where_it_is_told(cli, sandbox):
    ended = cli("init", "-c", "new folder/erp.yaml")

    assert (sandbox.folder / "new folder/erp.yaml").is_file()
    assert "seg-assets run -c 'new folder/erp.yaml'" in ended.out
