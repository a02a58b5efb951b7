"""A project as Dagster definitions."""

from collections.abc import Collection, Sequence

import dagster as dg

from seg_assets.api import Config
from seg_assets.config.project import Project
from seg_assets.orchestration.assembly import assemble
from seg_assets.orchestration.edits import loaded_project
from seg_assets.orchestration.s3 import S3
from seg_assets.orchestration.specs import GetAssetSpec


def load_definitions(
    config: Config = None,
    *,
    name: str | None = None,
    key_prefix: str | Sequence[str] | None = None,
    group_name: str | None = None,
    get_asset_spec: GetAssetSpec | None = None,
    required_resource_keys: Collection[str] = (),
    s3: S3 = None,
) -> dg.Definitions:
    """The assets, checks, jobs, schedules and sensors of a project, to merge with your own.

    Touches no source and needs no secret.

    Args:
        config: A project, or the path of its file. Defaults to `$SEG_ASSETS_CONFIG`, then to
            `./segments.yaml`.
        name: Names the op and the shared sensors. Defaults to `seg_assets`, after the prefix.
            Two projects in one code location need different names or prefixes.
        key_prefix: Goes before the key of every asset.
        group_name: Defaults to `name`, or else to `seg_assets`.
        get_asset_spec: Takes an asset's default spec and an `AssetOf`, and gives the spec to use.
        required_resource_keys: Your resources that functions named as `module:name` take.
        s3: An `S3Resource` of dagster-aws, for source files on S3. A connection's own settings
            come before it, and AWS's usual chain after it.
    """
    return assemble(
        config if isinstance(config, Project) else loaded_project(config),
        name=name,
        key_prefix=key_prefix,
        group_name=group_name,
        get_asset_spec=get_asset_spec,
        required_resource_keys=required_resource_keys,
        s3=s3,
    )
