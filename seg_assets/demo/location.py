"""The code location of the repository's `workspace.yaml`: the demo, written if it is missing."""

from pathlib import Path

import dagster as dg

from seg_assets.config.loader import load_project
from seg_assets.demo.project import write_project
from seg_assets.orchestration.assembly import standalone


@dg.definitions
def defs() -> dg.Definitions:
    return standalone(load_project(write_project(Path("seg-assets-demo"))))
