"""Keep runs and sensors on the text that the code location loaded, and tell of later edits.

Dagster loads the definitions again in each run's process. So the code location keeps a copy of the
project's files in a private temporary folder, and Dagster hands only its path to the runs: the text
may hold a password. A run that cannot see the copy, as on another machine, reads the files.
"""

import json
import os
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

from seg_assets.config.loader import load_project, project_from
from seg_assets.config.project import Project
from seg_assets.config.project_files import ProjectFiles
from seg_assets.core.errors import ConfigError
from seg_assets.orchestration import dagster_internals

_BYTES_AS_TEXT = "latin-1"


def loaded_project(path: str | Path | None = None) -> Project:
    """The project at a path or, in a run's process, as its code location loaded it."""
    key = f"seg_assets/{os.path.abspath(path or '')}"
    if copy := dagster_internals.noted_at_load(key):
        with suppress(OSError):
            texts = json.loads(Path(copy).read_bytes())
            contents = {Path(name): text.encode(_BYTES_AS_TEXT) for name, text in texts.items()}
            return project_from(next(iter(contents)), ProjectFiles(contents))
    project = load_project(path)
    if dagster_internals.is_first_load():
        contents = project.files.contents
        texts = {str(file): data.decode(_BYTES_AS_TEXT) for file, data in contents.items()}
        with suppress(OSError):  # a machine with nowhere to write has no edits either
            (file := Path(_private_folder().name) / uuid4().hex).write_text(json.dumps(texts))
            dagster_internals.note_for_runs(key, str(file))
    return project


def pending_edit(project: Project) -> str | None:
    """A sentence on the files that were edited since Dagster loaded them, if there are any."""
    if not (edited := project.files.edited()):
        return None
    return (
        f"An edit of {', '.join(file.name for file in edited)} is pending: Dagster goes by the "
        "text that it loaded. To apply the edit, reload the code location."
    )


def is_edited(project: Project, name: str) -> bool:
    """Whether the command line would now load a table with other settings or other SQL.

    A sensor leaves such a table alone, or it would undo each run from the command line.
    """
    if not (edited := project.files.edited()) or not (file := project.file):
        return False
    if (new := _edited_project(file, tuple(edited.items()))) is None:
        return False
    return name not in new.names or _settings(new, name) != _settings(project, name)


def _settings(project: Project, name: str) -> object:
    sql = project.query(name).sql if name in project.transforms else None
    return project.names[name], project.timezone, sql


@lru_cache(maxsize=4)
def _edited_project(file: Path, _contents: object) -> Project | None:
    """The project as its files are now, or None if the edit is not finished."""
    try:
        return load_project(file)
    except ConfigError:
        return None


@cache
def _private_folder() -> TemporaryDirectory[str]:
    """A folder that only this user can read, and that goes when the process ends."""
    return TemporaryDirectory(prefix="seg-assets-")
