"""Failed partitions and cancelled runs on PostgreSQL, in one step and with `spread`."""

from contextlib import contextmanager

import dagster as dg
import pytest
from dagster._core.workspace.context import WorkspaceProcessContext
from dagster._core.workspace.load_target import ModuleTarget

import seg_assets
from seg_assets.config.loader import load_project
from seg_assets.lake.retention import is_leased
from seg_assets.pipeline.lake_tables import lake_table, read_state
from seg_assets_tests.browser.conftest import until
from seg_assets_tests.cluster.bank import BRANCHES, after, trading
from seg_assets_tests.orchestration.conftest import (
    BY_COUNTRY,
    COUNTRIES,
    STRICT,
    Deployment,
    failure,
    fill,
    logged,
)
from seg_assets_tests.servers import PASSWORD

GREEN = dict.fromkeys(COUNTRIES, "MATERIALIZED")
# The server refuses to send a row of 13 items, though it counts and hashes it.
REFUSING = """
alter table orders alter items type text;
alter table orders rename to stored;
create function allowed(items text) returns text stable language plpgsql as $$ begin
    if items = '13' and current_query() ilike 'copy%' then raise '13 is unlucky'; end if;
    return items;
end $$;
create view orders as select id, country, allowed(items) as items from stored;
"""


@pytest.fixture
def shop(tmp_path, postgres):
    (home := tmp_path / "home").mkdir()
    with dg.instance_for_test(temp_dir=str(home)) as instance:
        yield Deployment(tmp_path, fill(postgres), instance)


@pytest.mark.parametrize("spread", [1, 2])
@pytest.mark.parametrize(
    ("picked", "items"),
    [(False, "13"), (True, "many")],
    ids=["table, refused", "picked, bad value"],
)
def test_a_failed_partition_alone_shows_as_failed_with_its_cause(shop, spread, picked, items):
    shop.database.execute(REFUSING)
    shop.define({"spread": spread}, orders={"segmentation": BY_COUNTRY, "retries": 0, **STRICT})
    seg_assets.run(config=shop.config)
    shop.database.execute(
        f"update stored set items = '{items}' where id = 2", "delete from stored where id = 6"
    )

    result = shop.materialize("orders_segments", keys=("DE", "FR")) if picked else shop.load()

    assert shop.states() == {**GREEN, "ES": "FAILED"}
    [seen] = shop.instance.fetch_observations(dg.AssetKey("orders_segments"), limit=9).records
    cause = seen.asset_observation.metadata["failed_because"].value
    assert items in cause and failure(result).count(cause) == 1
    assert logged(result, "orders") == {} and shop.ids() == [1, 2, 3, 4, 5, 6]
    assert PASSWORD not in shop.everything_logged()

    shop.database.execute("update stored set items = '20' where id = 2")
    assert shop.load().success
    assert shop.states() == GREEN and shop.ids() == [1, 2, 3, 4, 5]


@contextmanager
def launched(instance, job):
    """A run in a process of its own, from a code server and Dagster's default launcher."""
    target = ModuleTarget(
        module_name="seg_assets.orchestration.location",
        attribute=None,
        working_directory=None,
        location_name="seg-assets",
    )
    with WorkspaceProcessContext(instance, target) as process:
        workspace = process.create_request_context()
        [repository] = workspace.get_code_location("seg-assets").get_repositories().values()
        remote = repository.get_full_job(job.name)
        run = instance.create_run_for_job(
            job,
            remote_job_origin=remote.get_remote_origin(),
            job_code_origin=remote.get_python_origin(),
        )
        instance.launch_run(run.run_id, workspace)
        try:
            yield run.run_id
        finally:
            instance.run_launcher.terminate(run.run_id)


@pytest.mark.parametrize("spread", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_a_cancelled_run_frees_the_source_and_keeps_what_it_read(shop, spread, monkeypatch):
    monkeypatch.setenv("SEG_ASSETS_CONFIG", str(shop.config))
    instance = shop.instance
    accounts = {
        "source": {"connection": "shop", "table": "accounts"},
        "segmentation": {"type": "predefined_set", "column": "branch", "values": [*BRANCHES]},
    }
    job = shop.define({"spread": spread}, accounts=accounts).resolve_job_def("load_accounts")
    project = load_project(shop.config)

    def waiting_files():
        notes = read_state(project, "accounts").journal.values()
        return {record.data_file.path for note in notes for record in note.records}

    with trading(shop.database) as bank:
        bank.close_gates()
        bank.open_gates("ab")
        with launched(instance, job) as run:
            until(lambda: bank.held() == {"c", "d"} and len(waiting_files()) == 2)
            early = waiting_files()

            assert instance.run_launcher.terminate(run)

            until(lambda: instance.get_run_by_id(run).is_finished)
            assert instance.get_run_by_id(run).status == dg.DagsterRunStatus.CANCELED
            # The gates are still closed, so these reads would not have ended by themselves.
            until(lambda: bank.sessions() == 0)
        assert shop.status("accounts").rows is None
        assert "FAILED" not in shop.states("accounts").values()
        assert not is_leased(lake_table(project, "accounts"))
        assert not shop.tick("seg_assets_merge").run_requests
        bank.open_gates("cd")

    assert shop.load("accounts").success
    table = seg_assets.read_table("accounts", shop.config)
    assert sorted(zip(*table.to_pydict().values(), strict=True)) == after(bank.turns)
    assert early <= set(read_state(project, "accounts").published.live.paths)
    assert shop.states("accounts") == dict.fromkeys(BRANCHES, "MATERIALIZED")
