"""The Dagster instance that a project has to itself, in `.dagster` beside its file."""

from contextlib import suppress
from pathlib import Path

FOLDER = ".dagster"

_FILES = {
    ".gitignore": "*\n",
    "dagster.yaml": """\
telemetry:
  enabled: false
nux:
  enabled: false
run_queue:
  dequeue_interval_seconds: 1
""",
    "workspace.yaml": """\
load_from:
  - python_module:
      module_name: seg_assets.orchestration.location
      location_name: seg-assets
""",
}


def prepare_home(project_folder: Path) -> Path:
    """Write the instance's settings where they are missing, so that a user's edits stay."""
    home = project_folder.resolve() / FOLDER
    home.mkdir(exist_ok=True)
    for name, text in _FILES.items():
        with suppress(FileExistsError), (home / name).open("x", encoding="utf-8") as file:
            file.write(text)
    return home
