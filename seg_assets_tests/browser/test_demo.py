"""A new user's first minutes with the demo, by real clicks.

With SEG_ASSETS_SCREENSHOTS=docs/images, it also takes the README's pictures.
"""

import os
import re
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import dagster as dg
import pytest
from playwright.sync_api import expect

from seg_assets import ConfigError, read_table
from seg_assets.demo.database import DOCUMENTS, SALES
from seg_assets.demo.inbox import ROWS_PER_FILE
from seg_assets.orchestration.ui import serve
from seg_assets_tests.browser.conftest import until
from seg_assets_tests.browser.driving import (
    CLICKED,
    are_fresh,
    button,
    change,
    finished,
    launch,
    runs,
)

PICTURES = os.environ.get("SEG_ASSETS_SCREENSHOTS")
EVERY_DAY = re.compile(r"Materialized \(3[01]\)")  # one more, should midnight pass


def set_items(config, day, items):
    first = "select min(id) from sales where date(sold_at) = ?"
    change(config, f"update sales set items = ? where id = ({first})", items, day)


def picture_of_graph(page):
    page.set_viewport_size({"width": 1800, "height": 800})
    page.goto("/asset-groups")
    button(page, "Hide navigation").click()
    page.get_by_role("button", name="config", exact=True).click()
    for facet in ("Description", "Latest event", "Automation", "Sync status tags"):
        page.get_by_role("dialog").get_by_text(facet, exact=True).first.click()
    button(page, "Save").click()
    page.reload()
    page.get_by_role("button", name="panel_show_right", exact=True).last.click()
    expect(page.get_by_text("Till receipts.").first).to_be_visible()
    expect(page.get_by_text("Loading")).to_have_count(0)
    page.screenshot(
        path=Path(PICTURES, "graph.png"), clip={"x": 110, "y": 185, "width": 1350, "height": 480}
    )


def test_a_click_a_range_a_failure_its_retry_a_dropped_file_and_a_schedule(page, config):
    today = datetime.now(UTC).date()
    first, bad, last = (str(today - timedelta(days)) for days in (6, 5, 4))
    dialog = page.get_by_role("dialog")
    change(config, "delete from BKPF where BELNR = '0100000000'")

    # One click loads a table.
    change(config, "insert into sales values (0, ?, 'Lyon', 1, 9.5)", f"{today} 00:00:00")
    page.goto("/assets/sales")
    expect(page.get_by_text("Till receipts.")).to_be_visible()
    button(page, "Materialize").click()
    assert finished(page, CLICKED, 1) == ["SUCCESS"]
    assert read_table("sales", config).num_rows == SALES + 1
    assert are_fresh(page, "sales")

    # A range of three days, with a bad value in the second.
    set_items(config, first, 100)
    set_items(config, bad, "many")
    page.goto("/assets/sales_segments?view=partitions")
    expect(page.get_by_text(EVERY_DAY)).to_be_visible()
    button(page, "Materialize").click()
    dialog.get_by_role("textbox").fill(f"[{first}...{last}]")
    page.keyboard.press("Enter")
    expect(dialog).to_contain_text(re.compile(r"Partition selection\s*3 partitions"))
    launch(page)

    # Dagster takes up a backfill within 30 seconds. Meanwhile, a file arrives.
    shutil.copy(config.parent / "samples/returns_4.csv", config.parent / "inbox")

    # The day that failed says why, and the table is as it was.
    assert finished(page, CLICKED, 2) == ["SUCCESS", "FAILURE"]
    page.goto(f"/assets/sales_segments?view=partitions&partition={bad}")
    expect(page.get_by_text("Failed (1)")).to_be_visible()
    reason = page.get_by_role("row", name="failed_because")
    expect(reason).to_contain_text("column items holds 'many'")
    if PICTURES:
        page.screenshot(path=Path(PICTURES, "partitions.png"))
    assert max(read_table("sales", config)["items"].to_pylist()) < 100

    # That day alone is read again, and the merge follows by itself with the first day too.
    set_items(config, bad, 200)
    button(page, "Materialize").click()
    dialog.get_by_role("button", name="Failed", exact=True).click()
    expect(dialog).to_contain_text(re.compile(rf"Partition selection\s*(1 partition|{bad})"))
    launch(page)
    assert finished(page, CLICKED, 3) == ["SUCCESS", "FAILURE", "SUCCESS"]
    page.reload()
    expect(page.get_by_text(EVERY_DAY)).to_be_visible()
    expect(page.get_by_role("row", name="partition_row_count")).to_be_visible()
    expect(reason).to_have_count(0)
    assert finished(page, "load_sales", 2) == ["SUCCESS"] * 2
    assert sorted(read_table("sales", config)["items"].to_pylist())[-2:] == [100, 200]

    # The sensor has loaded the file, and both transforms below it have followed.
    assert finished(page, "load_returns", 2) == ["SUCCESS"] * 2
    refunds = read_table("returns", config)["refund"].to_pylist()
    assert len(refunds) == 4 * ROWS_PER_FILE
    large = sum(refund >= 50 for refund in refunds)
    until(lambda: sum(read_table("return_reasons", config)["cases"].to_pylist()) == large)
    until(lambda: are_fresh(page, "sales", "weekly_sales", "large_returns", "return_reasons"))
    page.goto("/assets/large_returns_segments?view=partitions")
    expect(page.get_by_text("Materialized (4)")).to_be_visible()

    # The schedule has ticked.
    until(lambda: runs(page, "load_BKPF").count("SUCCESS") > 1)
    until(lambda: read_table("BKPF", config).num_rows == DOCUMENTS - 1)
    page.goto("/locations/seg-assets/schedules/load_BKPF_schedule")
    expect(page.get_by_role("row", name="Latest tick")).to_contain_text("1 run requested")

    # No sensor has launched a run too many.
    assert [len(runs(page, job)) for job in (CLICKED, "load_sales", "load_returns")] == [3, 2, 2]
    assert "FAILURE" not in runs(page, "seg_assets_transforms")
    with pytest.raises(ConfigError, match="running already"):
        serve(config, 0)
    with dg.DagsterInstance.from_config(str(config.with_name(".dagster"))) as kept:
        assert kept.get_runs_count(dg.RunsFilter(job_name=CLICKED)) == 3
        assert not kept.telemetry_enabled
    if PICTURES:
        picture_of_graph(page)
