from datetime import date

import pytest
import yaml
from dagster._core.snap.snap_to_yaml import default_values_yaml_from_type_snap

from seg_assets.core.errors import ConfigError
from seg_assets.orchestration.run_config import SCHEMA, only_tags, run_options
from seg_assets.pipeline.options import RunOptions


def test_the_launchpad_opens_with_the_users_keys_and_they_ask_for_nothing(shop):
    job = shop.define(orders={}).resolve_job_def("load_orders")
    schema = job.get_job_snapshot().config_schema_snapshot
    root = schema.get_config_snap(job.run_config_schema.config_type.key)

    opened = yaml.safe_load(default_values_yaml_from_type_snap(schema, root))

    shown = opened["ops"]["seg_assets"]["config"]
    assert set(shown) == {"first_day", "last_day", "parameters", "full", "allow_shrink", "workers"}
    assert all(SCHEMA[key].description for key in shown)
    assert run_options(shown, {}) == RunOptions()


def test_null_is_as_good_as_empty():
    values = {"first_day": None, "last_day": "2026-01-31", "workers": None}

    assert run_options(values, {}) == RunOptions(last_day=date(2026, 1, 31))


@pytest.mark.parametrize("option", ["waiting_only", "settled_only", "new_only"])
def test_a_sensors_tag_sets_its_option_alone(option):
    assert run_options({}, only_tags(option)) == RunOptions(**{option: True})


def test_a_misspelt_tag_is_refused():
    with pytest.raises(ConfigError, match=r"is piked\. Use picked, settled or new"):
        run_options({}, {"seg_assets/only": "piked"})
