"""The code location of the repository's `workspace.yaml`: the demo, written if it is missing."""

from pathlib import Path

import dagster as dg

from seg_assets.demo.project import write_project
from seg_assets.orchestration.assembly import standalone
from seg_assets.orchestration.edits import loaded_project


@dg.definitions
def defs() -> dg.Definitions:
    return standalone(loaded_project(write_project(Path("seg-assets-demo"))))
