"""What a table's parts are called in Dagster."""

import dagster as dg


def table_key(table: str) -> dg.AssetKey:
    return dg.AssetKey(table)


def segments_key(table: str) -> dg.AssetKey:
    return dg.AssetKey(f"{table}_segments")


def completeness_key(table: str) -> dg.AssetCheckKey:
    return dg.AssetCheckKey(table_key(table), "completeness")


def freshness_key(table: str) -> dg.AssetCheckKey:
    return dg.AssetCheckKey(table_key(table), "freshness")


def partitions_name(table: str) -> str:
    return f"{table}_segments"


def job_name(table: str) -> str:
    return f"load_{table}"
