"""A user's own Dagster project, in a folder outside this repository."""

import dagster as dg
import pytest

from seg_assets_tests.orchestration.conftest import fill

PROJECT = """\
connections:
  shop: {{url: "{url}"}}
tables:
  countries:
    source: {{connection: shop, table: countries}}
  orders:
    source: {{connection: shop, table: orders}}
    segmentation: {{type: dwh_attributes, column: country, object: countries, attribute: code}}
    schedule: "0 2 * * *"
    expect_every: 1d
transforms:
  totals: select sum(items) as items from orders
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def config(folder, sqlite):
    (file := folder / "segments.yaml").write_text(PROJECT.format(url=fill(sqlite).url))
    return file


@pytest.fixture
def instance(folder):
    (home := folder / "home").mkdir()
    with dg.instance_for_test(temp_dir=str(home)) as instance:
        yield instance


def tick(definitions, sensor, instance):
    with dg.build_sensor_context(instance=instance, definitions=definitions) as context:
        return definitions.resolve_sensor_def(sensor).evaluate_tick(context)


def launch(definitions, job, instance, request=None):
    return definitions.resolve_job_def(job).execute_in_process(
        tags=request.tags if request else None, instance=instance, raise_on_error=False
    )


def materialised(result):
    return [
        (event.asset_key.to_user_string(), event.partition)
        for event in result.get_asset_materialization_events()
    ]
