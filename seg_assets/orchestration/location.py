"""The code location of `seg-assets ui`: the project that `$SEG_ASSETS_CONFIG` names."""

import dagster as dg

from seg_assets.orchestration.assembly import standalone
from seg_assets.orchestration.edits import loaded_project


@dg.definitions
def defs() -> dg.Definitions:
    return standalone(loaded_project())
