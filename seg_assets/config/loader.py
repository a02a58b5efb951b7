"""Find and read `segments.yaml`. Touches no source and needs no secret."""

import os
import shlex
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from seg_assets.config.environment import read_environment
from seg_assets.config.error_messages import explain
from seg_assets.config.expansion import with_stored_listings
from seg_assets.config.project import Found, Project
from seg_assets.config.project_files import ProjectFiles
from seg_assets.config.yaml_reader import Lines, line_of, missing_colon, read_document
from seg_assets.config.yaml_syntax import NO_COLON
from seg_assets.core.errors import ConfigError


def find_config(path: str | Path | None = None) -> Path:
    """The project's file: at `path`, else at `$SEG_ASSETS_CONFIG`, else in the current folder."""
    file = Path(path or os.environ.get("SEG_ASSETS_CONFIG") or "segments.yaml").expanduser()
    if file.is_dir():
        file /= "segments.yaml"
    if not file.is_file():
        if near := _nearby(file):
            raise ConfigError(f"there is no {file}. Did you mean -c {shlex.quote(near)}?")
        raise ConfigError(
            f"there is no {file}. Name the file with -c, start a project with `seg-assets init`, "
            "or try `seg-assets demo`."
        )
    return file


def _nearby(file: Path) -> str | None:
    """A file that the user may have meant.

    It is only suggested, never used, since a run of the wrong project is hard to undo.
    """
    folder = file.absolute().parent
    places = [
        folder / f"{file.stem}.yml",
        folder / f"{file.name}.txt",
        *(above / file.name for above in folder.parents),
    ]
    return next((os.path.relpath(place) for place in places if os.path.isfile(place)), None)


def load_project(path: str | Path | None = None) -> Project:
    return project_from(find_config(path), ProjectFiles())


def project_from(file: Path, files: ProjectFiles) -> Project:
    """The project in a file. What `files` has read already is not read again."""
    return project_in(file, *read_document(file, files.read), files)


def project_in(file: Path, data: Any, lines: Lines, files: ProjectFiles | None = None) -> Project:
    """Validate the data that was read from `file`. Each error names its line."""
    environment = read_environment(file.resolve().parent)
    try:
        context = (file, lines, environment, files or ProjectFiles(), Found())
        return with_stored_listings(Project.model_validate(data, context=context))
    except ValidationError as error:
        mistakes = explain(error, data)
        colons = [missing_colon(lines, at) for at, _ in mistakes]
    except ConfigError as error:
        mistakes = [(tuple(error.setting.split(".")), str(error))]
        # A transform may be its SQL alone, so `sql select ...` fails only as SQL.
        colons = [missing_colon(lines, mistakes[0][0][:2], "sql")]
    if line := next(filter(None, colons), None):
        raise ConfigError(f"{file}:{line}: {NO_COLON}")
    raise ConfigError("\n".join(f"{file}:{line_of(lines, at)}: {text}" for at, text in mistakes))
