"""The command line, in this process or in one of its own, in a project's folder."""

import json
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import dataclass

import pytest

from seg_assets.cli.main import execute

BY_COUNTRY = {"type": "predefined_set", "column": "country", "values": ["FR", "DE"]}
BY_DAY = {"type": "workflow_dates", "column": "day", "start": "2024-01-01"}
JANUARY = {"dateMin": "2024-01-01", "dateMax": "2024-01-03"}


@dataclass(frozen=True)
class Ended:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def table(self):
        [table] = self.json["tables"]
        return table


@pytest.fixture(autouse=True)
def _in_the_project(sandbox, monkeypatch):
    monkeypatch.chdir(sandbox.folder)
    monkeypatch.delenv("SEG_ASSETS_CONFIG", raising=False)


@pytest.fixture
def cli(capsys):
    """No command that is run through this may print a traceback."""

    def call(*arguments):
        ended = Ended(execute(arguments), *capsys.readouterr())
        assert "Traceback" not in ended.out + ended.err, ended.err
        return ended

    return call


@pytest.fixture
def spawn():
    with ExitStack() as stack:

        def start(*arguments, python=(), **settings):
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
            command = [sys.executable, *python, "-m", "seg_assets", *arguments]
            process = stack.enter_context(subprocess.Popen(command, **pipes | settings))
            stack.callback(process.kill)
            return process

        yield start


@pytest.fixture
def orders(sqlite, sandbox):
    """Four rows in three days. The project splits them by country, and leaves one out."""
    sqlite.execute("create table t (id integer primary key, country text, day date)")
    days = ["2024-01-01", "2024-01-02", "2024-01-02", "2024-01-03"]
    sqlite.insert("t", zip(range(1, 5), ["FR", "FR", "DE", "US"], days, strict=True))
    sandbox.define(sqlite, BY_COUNTRY)
    return sqlite


@pytest.fixture
def daily(orders, sandbox):
    sandbox.define(orders, BY_DAY, perimeter=JANUARY)
    return orders


@pytest.fixture
def broken(sqlite, sandbox):
    """Segment DE holds a value that does not fit its column."""
    sqlite.execute(
        "create table t (country text, n)", "insert into t values ('FR', 1), ('DE', 'x')"
    )
    sandbox.define(sqlite, BY_COUNTRY, types={"n": "bigint"})
    return sqlite
