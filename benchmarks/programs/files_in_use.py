"""Print how many files the current version of a table refers to."""

import sys
from pathlib import Path

from seg_assets.lake.table import LakeTable

folder = Path(sys.argv[1]).resolve()
print(len(LakeTable(str(folder.parent), folder.name).published().manifest.all_paths))
