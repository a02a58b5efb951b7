"""A database under `seg-assets ui`, with the real webserver and daemon."""

import json
from contextlib import closing
from http.client import HTTPConnection

import pytest

from seg_assets.orchestration.ui import HOST
from seg_assets_tests.browser.conftest import port, until  # noqa: F401

LAUNCH = """mutation { launchRun(executionParams: {selector: {
    repositoryLocationName: "seg-assets", repositoryName: "__repository__", jobName: "load_shop"
}}) { ... on LaunchRunSuccess { run { id } } } }"""


@pytest.fixture
def config(shop):
    return shop.create("orders", "items").define().sandbox.file


@pytest.mark.slow
def test_a_new_table_appears_and_a_run_keeps_the_assets_that_it_planned(shop, port):  # noqa: F811
    def ask(query):
        with closing(HTTPConnection(HOST, port, timeout=60)) as server:
            headers = {"Content-Type": "application/json"}
            server.request("POST", "/graphql", json.dumps({"query": query}), headers)
            return json.load(server.getresponse())["data"]

    def assets():
        return {
            n["assetKey"]["path"][0]
            for n in ask("{ assetNodes { assetKey { path } } }")["assetNodes"]
        }

    def outcome():
        run = ask(LAUNCH)["launchRun"]["run"]["id"]
        query = f'{{ runOrError(runId: "{run}") {{ ... on Run {{ status }} }} }}'
        return until(lambda: {ask(query)["runOrError"]["status"]} & {"SUCCESS", "FAILURE"})

    assert {"shop", "orders", "items"} <= until(assets)
    shop.create("returns")

    assert outcome() == {"SUCCESS"} and shop.rows("returns") == 2
    until(lambda: "returns" in assets())

    # With an edit pending there is no reload, so the lake has a table that the run did not plan.
    shop.sandbox.file.write_text(shop.sandbox.file.read_text() + "\n")
    shop.create("later").run()
    shop.database.execute("delete from later where id = 1")

    assert outcome() == {"SUCCESS"} and shop.rows("later") == 1
    assert "later" not in assets()
