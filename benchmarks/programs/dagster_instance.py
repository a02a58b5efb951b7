"""Create the Dagster instance in $DAGSTER_HOME, with the given partitions of the segments."""

import sys

import dagster

import seg_assets

config, *keys = sys.argv[1:]
with dagster.DagsterInstance.get() as instance:
    if keys:
        graph = seg_assets.load_definitions(config).resolve_asset_graph()
        partitions = graph.get(dagster.AssetKey("lineitem_segments")).partitions_def
        assert isinstance(partitions, dagster.DynamicPartitionsDefinition)
        assert partitions.name
        instance.add_dynamic_partitions(partitions.name, keys)
