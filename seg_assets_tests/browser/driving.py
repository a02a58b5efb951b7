"""Click in Dagster's UI, wait for its runs, and change the demo's source."""

import sqlite3
from contextlib import closing

from playwright.sync_api import expect

from seg_assets_tests.browser.conftest import PATIENCE_SECONDS, until

CLICKED = "__ASSET_JOB"
RUNS = "{ runsOrError { ... on Runs { results { id jobName status } } } }"
STALENESS = "{ assetNodes { assetKey { path } staleStatus } }"


def ask(page, query):
    """Only to wait and to cross-check: a page looks for news every 15 seconds."""
    [value] = page.request.post("/graphql", data={"query": query}).json()["data"].values()
    return value


def runs(page, job):
    """Their states, oldest first. The demo itself ran each `load_X` once."""
    return [run["status"] for run in ask(page, RUNS)["results"][::-1] if run["jobName"] == job]


def latest_run(page, job):
    return next(run["id"] for run in ask(page, RUNS)["results"] if run["jobName"] == job)


def finished(page, job, count):
    def ended():
        states = runs(page, job)[:count]
        return len(states) == count and set(states) <= {"SUCCESS", "FAILURE"} and states

    return until(ended)


def are_fresh(page, *names):
    found = {node["assetKey"]["path"][0]: node["staleStatus"] for node in ask(page, STALENESS)}
    return all(found[name] == "FRESH" for name in names)


def button(within, name):
    return within.get_by_role("button", name=name)


def launch(page):
    button(page.get_by_role("dialog"), "Launch").click()
    expect(page.get_by_role("dialog")).to_be_hidden()


def change(config, sql, *values):
    with closing(sqlite3.connect(config.with_name("erp.db"), PATIENCE_SECONDS)) as erp, erp:
        erp.execute(sql, values)
