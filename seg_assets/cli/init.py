"""`seg-assets init`: write a new project's segments.yaml."""

import os
import shlex
from pathlib import Path

import click

from seg_assets.cli import options
from seg_assets.cli.text import (
    count,
    say,
    say_next_steps,
)
from seg_assets.core.errors import ConfigError

TEMPLATE = Path(__file__).with_name("template.yaml")


@click.command(short_help="Start a project in this folder.")
@click.argument("url", required=False)
@options.config_option
def init(url: str | None, config: str | None) -> None:
    """Write segments.yaml and its JSON Schema. Never overwrites a project.

    With the URL of a database, or a SQLite file, it has each table, with a segmentation and the
    reason for it. A URL with a password is kept in .env. With no URL, it is a file to fill in.
    """
    from seg_assets.config.schema import MODELINE, write_schema

    file = Path(config or os.environ.get("SEG_ASSETS_CONFIG") or options.PROJECT_FILE).expanduser()
    if file.is_dir():
        file /= options.PROJECT_FILE
    if file.exists():
        raise ConfigError(f"{file} exists already. Edit it, or name a new file with -c.")
    text, said = _drafted(url, file) if url else (TEMPLATE.read_text(encoding="utf-8"), [])
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("x", encoding="utf-8") as new:
        new.write(MODELINE + text)
    write_schema(file.parent)
    for line in said or [f"Wrote {file}. Put your own table's name in it."]:
        say(line)
    choice = f" -c {shlex.quote(str(file))}" if config else ""
    export = (
        "export SOURCE_URL='postgresql://user:password@host/database'",
        "or mysql://, sqlite:///",
    )
    say_next_steps(
        *([] if url else [export]),
        (f"seg-assets plan{choice}", "the segments; changes nothing"),
        (f"seg-assets run{choice}", "load and publish"),
    )


def _drafted(url: str, file: Path) -> tuple[str, list[str]]:
    """The project, and what to say of it."""
    from seg_assets.config import environment
    from seg_assets.config.drafting import draft

    found = draft(url, file.parent)
    said = f"Wrote {file}, with {count(found.tables, 'table')}."
    if found.left_out:
        said += f" {found.left_out:,} more, such as views, are commented out."
    if not found.variable:
        return found.text, [said]
    file.parent.mkdir(parents=True, exist_ok=True)
    environment.save_variable(file.parent, found.variable, url.strip())
    kept = file.with_name(environment.FILE_NAME)
    return found.text, [said, f"The URL has a password, so it is in {kept}, which git ignores."]
