"""`@segmented_asset` takes the column rules, `mask_key` and `preview`."""

import dagster as dg
import pyarrow as pa

from seg_assets import segmented_asset
from seg_assets.schema.keyed_hash import hashed

KEY = "k" * 32


def test_a_function_is_masked_and_not_previewed(tmp_path):
    @segmented_asset(lake=str(tmp_path), mask={"email": "hash"}, mask_key=KEY, preview=False)
    def people(segment):
        return pa.table({"email": ["ann@example.com"]})

    [merge] = [
        event.step_materialization_data.materialization
        for event in people.definitions.resolve_job_def("load_people")
        .execute_in_process(instance=dg.DagsterInstance.ephemeral())
        .get_asset_materialization_events()
        if event.asset_key == people.key
    ]

    assert "preview" not in merge.metadata
    assert people.read()["email"].chunk(0) == hashed(pa.array(["ann@example.com"]), KEY)
