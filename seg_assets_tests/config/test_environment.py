"""A project's `.env` file serves that project alone."""

import os
import sqlite3
from contextlib import closing

import pytest

import seg_assets
from seg_assets.cli.main import execute
from seg_assets.config.loader import load_project
from seg_assets.core.secrets import redact
from seg_assets.pipeline.options import RunOptions
from seg_assets_tests.projects import Sandbox


def project_with(folder, variables, **settings):
    Sandbox(folder).write(**settings)
    (folder / ".env").write_text(variables)
    return load_project(folder)


def test_two_projects_in_one_process_have_their_own_values(tmp_path):
    projects = {}
    for name in "ab":
        variables = f"\ufeffOUR_LAKE='{name}$x'\r\nOUR_FILE={name}.csv\r\n"
        tables = {"t": {"source": {"path": "${OUR_FILE}", "settle_seconds": 0}}}
        projects[name] = project_with(tmp_path / name, variables, lake="${OUR_LAKE}", tables=tables)
        (tmp_path / name / f"{name}.csv").write_text(f"name,n\n{name},1\n")

    for name, project in projects.items():
        seg_assets.run(config=project, workers=1)

        assert project.lake_uri.endswith(f"{name}/{name}$x")
        assert seg_assets.read_table("t", project)["name"].to_pylist() == [name]
    assert "OUR_LAKE" not in os.environ


def test_the_process_comes_before_the_file_at_each_use(tmp_path, monkeypatch):
    project = project_with(tmp_path, "OUR_LAKE=file", lake="${OUR_LAKE}")
    monkeypatch.setenv("OUR_LAKE", "process")

    assert project.lake_uri == str(tmp_path / "process")


def test_the_secrets_in_the_file_are_redacted(tmp_path):
    project_with(tmp_path, "OUR_TOKEN=dotenv-t0ken\nOUR_URL=mysql://me:dotenv%2Fpw@host/db")

    assert redact("dotenv-t0ken and dotenv/pw") == "*** and ***"


@pytest.mark.parametrize(
    "accounts", [["fr", "de"], {n: {"url": f"${{OUR_{n}}}"} for n in ("fr", "de")}]
)
def test_workers_see_the_file(tmp_path, accounts):
    for name in accounts:
        with closing(sqlite3.connect(tmp_path / f"shop_{name}.db")) as database:
            database.executescript(f"create table t (c text); insert into t values ('{name}')")
    project = project_with(
        tmp_path,
        "OUR_STEM=shop\nOUR_fr=sqlite:///shop_fr.db\nOUR_de=sqlite:///shop_de.db",
        connections={"db": {"url": "sqlite:///${OUR_STEM}_{account}.db", "accounts": accounts}},
        tables={"t": {"source": {"connection": "db", "table": "t"}}},
    )

    seg_assets.run(config=project, workers=2)

    assert sorted(seg_assets.read_table("t", project)["c"].to_pylist()) == ["de", "fr"]


def test_a_command_puts_the_file_in_the_process_until_it_ends(tmp_path):
    (tmp_path / "reads_environ.py").write_text(
        "import os, pyarrow\n"
        "def read(segment): return pyarrow.table({'word': [os.environ['OUR_WORD']]})"
    )
    tables = {"t": {"source": {"function": "reads_environ:read"}}}
    project = project_with(tmp_path, "OUR_WORD=hello", tables=tables)

    assert execute(["run", "-c", str(tmp_path)]) == 0
    assert seg_assets.read_table("t", project)["word"].to_pylist() == ["hello"]
    assert "OUR_WORD" not in os.environ


def test_a_decorated_function_has_the_environment_of_its_config(tmp_path):
    project = project_with(tmp_path, "OUR_LAKE=shared", lake="${OUR_LAKE}")

    @seg_assets.segmented_asset(config=project)
    def rates(segment):
        return []

    assert rates.project.lake_uri == str(tmp_path / "shared")


def test_a_parameter_becomes_a_secret_where_it_is_given_to_a_run(tmp_path):
    parameters = {"api_token": "parameter-t0ken"}

    RunOptions(parameters=parameters)
    assert redact("parameter-t0ken") == "parameter-t0ken"

    seg_assets.plan(
        config=project_with(tmp_path, "", parameters={"api_token": ""}), parameters=parameters
    )
    assert redact("parameter-t0ken") == "***"
