"""The code location of `seg-assets ui`: the project that `$SEG_ASSETS_CONFIG` names."""

import dagster as dg

from seg_assets.config.loader import load_project
from seg_assets.orchestration.assembly import standalone


@dg.definitions
def defs() -> dg.Definitions:
    return standalone(load_project())
