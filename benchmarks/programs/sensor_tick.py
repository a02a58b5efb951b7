"""Evaluate the table's sensor once. Print the seconds, the runs asked for, and why it skipped."""

import json
import sys
import time

import dagster

import seg_assets

definitions = seg_assets.load_definitions(sys.argv[1])
sensor = definitions.resolve_sensor_def("load_lineitem_sensor")
with (
    dagster.DagsterInstance.get() as instance,
    dagster.build_sensor_context(instance=instance, definitions=definitions) as context,
):
    start = time.perf_counter()
    tick = sensor.evaluate_tick(context)
    seconds = time.perf_counter() - start
print(json.dumps([seconds, len(tick.run_requests or ()), tick.skip_message or ""]))
