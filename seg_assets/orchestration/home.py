"""The home folder of a project's own Dagster instance: `.dagster`, beside segments.yaml."""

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
    """Create the home folder and its missing files. Those that exist keep the user's edits."""
    home = project_folder.resolve() / FOLDER
    home.mkdir(exist_ok=True)
    for name, text in _FILES.items():
        with suppress(FileExistsError), (home / name).open("x", encoding="utf-8") as file:
            file.write(text)
    return home
