"""A project as Dagster definitions."""

from pathlib import Path

import dagster as dg

from seg_assets.config.loader import load_project
from seg_assets.config.project import Project
from seg_assets.orchestration.assembly import DEFAULT_NAME, assemble
from seg_assets.orchestration.s3 import S3


def load_definitions(
    config: str | Path | Project | None = None, *, name: str = DEFAULT_NAME, s3: S3 = None
) -> dg.Definitions:
    """The assets, checks, jobs, schedules and sensors of a project, to merge with your own.

    Touches no source and needs no secret.

    Args:
        config: A project, or the path of its file. Defaults to `$SEG_ASSETS_CONFIG`, then to
            `./segments.yaml`.
        name: Names the asset group, the op and the shared sensors. Two projects in one code
            location need different names.
        s3: An `S3Resource` of dagster-aws, for source files on S3. A connection's own settings
            come before it, and AWS's usual chain after it.
    """
    return assemble(config if isinstance(config, Project) else load_project(config), name, s3)
