"""What Dagster's screens tell a user of the demo. Each story goes on from the one before."""

import json
import re
import shutil
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

import seg_assets
from seg_assets.demo.database import DOCUMENTS
from seg_assets.demo.load import run_demo
from seg_assets.demo.project import CONFIG
from seg_assets_tests.browser.driving import (
    CLICKED,
    button,
    change,
    finished,
    latest_run,
    launch,
    runs,
)

pytestmark = pytest.mark.slow

JOBS = "/locations/seg-assets/jobs"
USER_KEYS = ["allow_shrink", "first_day", "full", "last_day", "parameters", "workers"]


@pytest.fixture
def config(tmp_path):
    """The loaded demo, with no schedule. A file's rows go when the file does."""
    run_demo(tmp_path)
    config = tmp_path / CONFIG
    text = config.read_text().replace('    schedule: "0 * * * *"\n', "")
    config.write_text(text.replace("  returns:\n", "  returns:\n    on_delete: remove\n"))
    return config


def days_ago(days):
    return datetime.now(UTC).date() - timedelta(days)


def open_launchpad(page, address):
    page.goto(address)
    button(page, "Materialize").click(modifiers=["Shift"])
    editor = page.get_by_role("dialog").locator(".CodeMirror-code")
    expect(editor).to_contain_text("first_day")
    return editor


def run_from_launchpad(page, address, job, **values):
    """Launch with this config, and give how the run ended. The page then shows its log."""
    count = len(runs(page, job))
    open_launchpad(page, address).click()
    page.keyboard.press("ControlOrMeta+A")
    page.keyboard.insert_text(json.dumps({"ops": {"seg_assets": {"config": values}}}, default=str))
    button(page.get_by_role("dialog"), "Materialize").click()
    return finished(page, job, count + 1)[-1]


def open_partition(page, table, key):
    page.goto(f"/assets/{table}_segments?view=partitions&partition={key}")


def materialise_partition(page, table, key):
    count = len(runs(page, CLICKED))
    open_partition(page, table, key)
    button(page, "Materialize").click()
    page.get_by_role("dialog").get_by_role("textbox").fill(str(key))
    page.keyboard.press("Enter")
    launch(page)
    return finished(page, CLICKED, count + 1)[-1]


def things_change_outside_dagster(page, config):
    """First, so that the sensors have seen it when later stories look."""
    change(config, "delete from BKPF where rowid in (select rowid from BKPF limit 7)")
    seg_assets.run("BKPF", config=config)
    shutil.copy2(config.parent / "samples/returns_broken.csv", config.parent / "inbox")


def the_tables_page_says_how_it_is_cut(page, config):
    page.goto("/assets/BKPF")
    expect(page.get_by_text("in segments, by ranges of CPUDT")).to_be_visible()
    page.get_by_role("row", name="rows_per_segment").get_by_text("Show Markdown").click()
    chart = page.get_by_role("img", name="Rows per segment")
    assert chart.evaluate("image => image.decode().then(() => image.naturalWidth)") > 0
    expect(page.get_by_role("dialog")).to_contain_text(re.compile(r"\d{4}-Q\d\s*\d,\d{3}"))


def each_launchpad_has_the_users_keys(page, config):
    for address in ("/assets/returns", "/assets/weekly_sales", f"{JOBS}/load_sales"):
        editor = open_launchpad(page, address)
        keys = re.findall(r"(\w+):", editor.inner_text().partition("config:")[2])
        assert [key for key in keys if key != "resources"] == USER_KEYS
    editor.get_by_text("first_day").click()
    expect(page.get_by_role("dialog")).to_contain_text("Load from this day")


def days_that_the_table_cannot_have_are_refused(page, config):
    for address, job, day, cause in [
        (f"{JOBS}/load_sales", "load_sales", days_ago(100), "is before the first window"),
        ("/assets/sales", CLICKED, days_ago(-400), "is in the future"),
    ]:
        assert run_from_launchpad(page, address, job, first_day=day) == "FAILURE"
        expect(page.get_by_text(f"`first_day` {day} {cause}").first).to_be_visible()


def a_run_from_the_shell_shows(page, config):
    page.goto("/assets/BKPF")
    expect(page.get_by_text(f"{DOCUMENTS - 7:,}", exact=True).first).to_be_visible()
    assert len(runs(page, "load_BKPF")) == 1


def days_of_one_quarter_leave_the_others_their_rows(page, config):
    year = days_ago(0).year - 1
    dates = seg_assets.read_table("BKPF", config)["CPUDT"].to_pylist()
    rows = sum(f"{year}0101" <= str(day).replace("-", "") < f"{year}0401" for day in dates)
    days = {"first_day": f"{year}-05-01", "last_day": f"{year}-05-31"}
    assert run_from_launchpad(page, f"{JOBS}/load_BKPF", "load_BKPF", **days) == "SUCCESS"
    open_partition(page, "BKPF", f"{year}-Q1")
    count = page.get_by_role("row", name="partition_row_count")
    expect(count).to_contain_text(re.compile(rf"count\s*({rows}|{rows:,})(?!\d)"))
    expect(page.get_by_text("(kept)")).to_have_count(0)


def a_bad_file_shows_its_reason(page, config):
    assert finished(page, "load_returns", 2)[-1] == "FAILURE"
    open_partition(page, "returns", "returns_broken.csv")
    expect(page.get_by_text("Failed (1)")).to_be_visible()
    # The page itself shows metadata only of a partition that has loaded before.
    button(page, "View all historical events").click()
    page.get_by_role("dialog").get_by_text("returns_broken.csv", exact=True).first.click()
    expect(page.get_by_role("dialog")).to_contain_text("returns_broken.csv, line 3: it has 5")


def an_empty_inbox_leaves_the_partitions(page, config):
    for file in (config.parent / "inbox").iterdir():
        file.unlink()
    assert finished(page, "load_returns", 3)[-1] == "FAILURE"
    open_partition(page, "returns", "returns_1.csv")
    expect(page.get_by_text("Materialized (3)")).to_be_visible()


def the_checks_outlast_refusals_speak_and_run_alone(page, config):
    count = len(runs(page, CLICKED))
    page.goto("/assets/sales?view=checks")
    expect(page.get_by_text("Succeeded")).to_have_count(2)
    button(page, "Execute all").click()
    assert finished(page, CLICKED, count + 1)[-1] == "SUCCESS"
    page.reload()
    expect(page.get_by_text("value by value, and they match").first).to_be_visible()
    page.get_by_text("freshness", exact=True).first.click()
    expect(page.get_by_text("is at most 1 day old")).to_be_visible()


def an_unchanged_partition_says_why_no_merge_follows(page, config):
    assert materialise_partition(page, "sales", days_ago(5)) == "SUCCESS"
    page.goto(f"/runs/{latest_run(page, CLICKED)}?logs=merge")
    expect(page.get_by_text("sales: no merge follows")).to_be_visible()


def a_source_that_is_down_shows_on_the_partition(page, config):
    config.with_name("erp.db").rename(config.with_name("away.db"))
    assert materialise_partition(page, "sales", days_ago(5)) == "FAILURE"
    page.reload()
    expect(page.get_by_role("row", name="failed_because")).to_contain_text("erp.db")


def a_yaml_mistake_names_its_line(page, config):
    text, source = config.read_text(), "{connection: erp, table: sales}"
    line = text.partition(source)[0].count("\n") + 1
    config.write_text(text.replace(source, source[:-1]))
    page.goto("/asset-groups")
    button(page, "Reload definitions").click()
    told = f"{CONFIG}:{line}: this is not valid YAML: a `{{` opens on this line"
    expect(page.get_by_text(told).first).to_be_visible()


STORIES = [
    things_change_outside_dagster,
    days_that_the_table_cannot_have_are_refused,
    the_tables_page_says_how_it_is_cut,
    each_launchpad_has_the_users_keys,
    a_run_from_the_shell_shows,
    a_bad_file_shows_its_reason,
    days_of_one_quarter_leave_the_others_their_rows,
    an_empty_inbox_leaves_the_partitions,
    the_checks_outlast_refusals_speak_and_run_alone,
    an_unchanged_partition_says_why_no_merge_follows,
    a_source_that_is_down_shows_on_the_partition,
    a_yaml_mistake_names_its_line,
]


def test_the_screens_tell_what_happened(page, config):
    """One test, since the UI is slow to start."""
    for story in STORIES:
        story(page, config)
