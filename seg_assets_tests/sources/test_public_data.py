"""Two well-known sample databases, loaded whole. They are not part of this project."""

import os
from decimal import Decimal
from pathlib import Path

import pytest

from seg_assets.commands.run import run
from seg_assets.pipeline.options import RunOptions
from seg_assets.pipeline.reports import TableRun

DATA = Path(os.environ.get("SEG_ASSETS_TEST_DATA") or Path(__file__).parents[3] / "shared" / "data")


def sample(name):
    if not (DATA / name).is_file():
        pytest.skip(f"{name} is not in the folder that SEG_ASSETS_TEST_DATA names")
    return DATA / name


def load_all(sandbox, url, modes):
    tables = {
        name: {"source": {"connection": "db", "table": name}, "segmentation": mode}
        for name, mode in modes.items()
    }
    sandbox.write(connections={"db": {"url": url}}, tables=tables)
    reports = [e for e in run(sandbox.project, [], RunOptions()) if isinstance(e, TableRun)]
    assert [report.error for report in reports] == [None] * len(modes)
    return {report.name: report for report in reports}


def test_chinook(sandbox):
    countries = {"column": "Country", "object": "Invoice", "attribute": "BillingCountry"}
    reports = load_all(
        sandbox,
        f"sqlite:///{sample('chinook.sqlite')}",
        {
            "Invoice": {"type": "range", "column": "InvoiceDate"},
            "Customer": {"type": "dwh_attributes", **countries},
            "PlaylistTrack": {"type": "lines", "chunksize": 1000},
            **dict.fromkeys(("Track", "Employee", "InvoiceLine"), "auto"),
        },
    )
    totals = sandbox.table("Invoice")["Total"].to_pylist()
    assert (len(totals), sum(totals)) == (412, Decimal("2328.60"))
    assert (len(reports["Customer"].segments), reports["Customer"].left_out) == (24, 0)
    assert len(set(sandbox.rows(name="PlaylistTrack"))) == 8715


def test_northwind(postgres, sandbox):
    postgres.execute(sample("northwind.sql").read_text())
    tables = postgres.rows("select tablename from pg_tables where schemaname = 'public'")
    modes = {name: "auto" for (name,) in tables}
    modes["orders"] = {"type": "range", "column": "shipped_date"}
    reports = load_all(sandbox, postgres.url, modes)
    assert (reports["orders"].rows, reports["orders"].segments[-1].rows) == (830, 21)
    for name, report in reports.items():
        assert [(report.rows,)] == postgres.rows(f"select count(*) from {name}")
