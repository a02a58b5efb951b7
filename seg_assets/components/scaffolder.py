"""The files that `dg scaffold defs` writes for a new component."""

import json
import os
from pathlib import Path
from typing import Any

import dagster as dg

from seg_assets.config.schema import MODELINE, write_schema
from seg_assets.orchestration import dagster_internals

FILE_NAME = "segments.yaml"

_PROJECT = """\
# Relative paths start at this file's folder.
lake: {lake}

connections:
  source:
    url: ${{SOURCE_URL}}          # such as postgresql://user:password@host/database

tables:
  orders:
    source:
      connection: source
      table: orders
"""


class ProjectScaffolder(dg.Scaffolder[Any]):
    """Writes a component's defs.yaml, a segments.yaml to fill in, and its JSON Schema."""

    def scaffold(self, request: dg.ScaffoldRequest[Any]) -> None:
        folder, root = dagster_internals.scaffold_folders(request)
        dg.scaffold_component(request, {"config": FILE_NAME})
        write_schema(folder)
        if not (file := folder / FILE_NAME).exists():
            # At the root, so that the data is not packaged with the code.
            lake = Path(os.path.relpath(root / "lake", folder))
            text = MODELINE + _PROJECT.format(lake=json.dumps(lake.as_posix()))
            file.write_text(text, encoding="utf-8")
