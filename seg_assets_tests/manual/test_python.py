"""Each Python example is executed beside a project, and what it defines is put to use."""

import json
import re
from pathlib import Path

import dagster as dg
import pandas as pd
import pytest

import seg_assets
from seg_assets_tests.manual.conftest import ORDERS, YESTERDAY
from seg_assets_tests.manual.pages import blocks

EXAMPLES = blocks("python")
CHECKS = {}


class AdsClient(dg.ConfigurableResource):
    def report(self, account, day):
        return pd.DataFrame({"asked": [f"{account} {day}"]})


def of(name):
    """Registers a check, which is given a function that executes the example."""
    return lambda check: CHECKS.setdefault(name, check)


def test_every_example_has_a_check():
    elsewhere = {
        "format#digest",  # test_format.py
        "architecture#adding-a-source",  # test_extending.py
        "recipes#dbt-models-below-the-tables",  # test_dbt.py
        "recipes#an-alert-when-a-load-fails",  # test_alert.py
    }
    assert EXAMPLES.keys() == {*CHECKS, *elsewhere}


def bkpf():
    return seg_assets.read_table("BKPF").num_rows


def merged(**definitions):
    return dg.Definitions.merge(seg_assets.load_definitions(), dg.Definitions(**definitions))


@of("README#seg-assets")
def _(execute, request):
    seg_assets.run()
    names = execute()
    assert len(names["frame"]) == 3
    assert names["defs"].resolve_job_def("load_BKPF")


@of("dagster#in-your-own-project")
def _(execute, request):
    defs = execute()["defs"]
    result = dg.materialize(defs.assets, selection=["BKPF", "report"])
    assert result.output_for_node("report") == 3


@of("dagster#keys-owners-and-dependencies")
def _(execute, request):
    defs = seg_assets.load_definitions(get_asset_spec=execute()["get_asset_spec"])
    defs.resolve_job_def("load_raw__BKPF").execute_in_process()
    node = defs.resolve_asset_graph().get(dg.AssetKey(["raw", "BKPF"]))
    assert dg.AssetKey("erp_backup") in node.parent_keys
    assert (list(node.owners), bkpf()) == (["team:data"], 3)


@of("dagster#one-job-for-everything")
def _(execute, request):
    merged(jobs=[execute()["nightly"]]).resolve_job_def("nightly").execute_in_process()
    assert bkpf() == 3


@of("dagster#what-a-failure-holds-back")
def _(execute, request):
    job = merged(asset_checks=[execute()["has_rows"]]).resolve_job_def("load_BKPF")
    results = job.execute_in_process().get_asset_check_evaluations()
    assert ("has_rows", True) in [(result.check_name, result.passed) for result in results]


@of("dagster#segmented_asset")
def _(execute, request):
    names = execute()
    days = {"first_day": str(YESTERDAY), "last_day": str(YESTERDAY)}
    job = names["defs"].resolve_job_def("load_clicks")
    job.execute_in_process({"ops": {names["clicks"].op.name: {"config": days}}})
    asked = names["clicks"].read()["asked"].to_pylist()
    assert sorted(asked) == [f"de {YESTERDAY}", f"fr {YESTERDAY}"]


@of("dagster#from-python")
def _(execute, request):
    assert "2026-Q1" in execute()["instance"].get_dynamic_partitions("BKPF_segments")
    assert bkpf() == 3


@of("dagster#when-a-file-arrives")
def _(execute, request):
    Path("segments.yaml").write_text(blocks("yaml")["files#files"])
    defs, instance = merged(assets=[execute()["report"]]), dg.DagsterInstance.ephemeral()
    before = dg.evaluate_automation_conditions(defs, instance)
    defs.resolve_job_def("load_orders").execute_in_process(instance=instance)
    after = dg.evaluate_automation_conditions(defs, instance, cursor=before.cursor)
    assert (before.total_requested, after.get_num_requested(dg.AssetKey("report"))) == (0, 1)


@of("dagster#files-on-s3")
def _(execute, request):
    s3, patch = request.getfixturevalue("s3"), request.getfixturevalue("monkeypatch")
    url = s3.connection["url"]
    s3.client.put_object(Bucket=url.removeprefix("s3://"), Key="inbox/a.csv", Body=ORDERS.encode())
    project = {"tables": {"orders": {"source": {"path": f"{url}/inbox/"}}}}
    Path("segments.yaml").write_text(json.dumps(project))
    patch.setenv("INBOX_KEY_ID", s3.connection["access_key_id"])
    patch.setenv("INBOX_SECRET", s3.connection["secret_access_key"])
    patch.setenv("AWS_ENDPOINT_URL", s3.connection["endpoint_url"])

    defs = execute({"https://s3.example.com": s3.connection["endpoint_url"]})["defs"]
    defs.resolve_job_def("load_orders").execute_in_process()
    assert seg_assets.read_table("orders").num_rows == 3


@of("functions#functions")
def _(execute, request):
    table = seg_assets.segmented_asset(
        segmentation={"type": "workflow_dates", "start": str(YESTERDAY)}
    )(execute()["rates"])
    dg.materialize([table], selection="rates")
    assert {"day": YESTERDAY, "rate": 1.08} in table.read().to_pylist()


@of("lake#the-lake")
def _(execute, request):
    seg_assets.run()
    assert len(execute()["frame"]) == 3


@of("python#python")
def _(execute, request):
    assert len(execute()["frame"]) == 3


@of("python#read_changes")
def _(execute, request):
    seg_assets.run()
    names = execute()
    assert (names["changes"].columns[0], len(names["deleted"])) == ("_change", 0)


@of("python#the-project")
def _(execute, request):
    execute()
    assert bkpf() == 3


@pytest.mark.parametrize("name", CHECKS)
def test_an_example_does_what_its_page_says(name, request):
    Path("segments.yaml").write_text(blocks("yaml")["configuration#configuration"])

    def execute(replacements=None):
        code = EXAMPLES[name]
        for old, new in (replacements or {}).items():
            code = code.replace(old, new)
        assert not re.search(r"://(?!127\.0\.0\.1)", code), "a host needs a stand-in"
        # The imports of a page's first example, and the client that one leaves to the reader.
        names = {"__name__": "example", "dg": dg, "pd": pd, "seg_assets": seg_assets}
        exec(compile(code, name, "exec"), names := names | {"AdsClient": AdsClient})
        return names

    CHECKS[name](execute, request)
