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
    text, messages = (
        _draft_project(url, file) if url else (TEMPLATE.read_text(encoding="utf-8"), [])
    )
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("x", encoding="utf-8") as new:
        new.write(MODELINE + text)
    write_schema(file.parent)
    for line in messages or [f"Wrote {file}. Put your own table's name in it."]:
        say(line)
    config_flag = f" -c {shlex.quote(str(file))}" if config else ""
    export = (
        "export SOURCE_URL='postgresql://user:password@host/database'",
        "or mysql://, sqlite:///",
    )
    say_next_steps(
        *([] if url else [export]),
        (f"seg-assets plan{config_flag}", "the segments; changes nothing"),
        (f"seg-assets run{config_flag}", "load and publish"),
    )


def _draft_project(url: str, file: Path) -> tuple[str, list[str]]:
    """Draft a project from a database. Returns the file's text, and the lines to print."""
    from seg_assets.config import environment
    from seg_assets.config.drafting import draft

    drafted = draft(url, file.parent)
    summary = f"Wrote {file}, with {count(drafted.tables, 'table')}."
    if drafted.left_out:
        summary += f" {drafted.left_out:,} more, such as views, are commented out."
    if not drafted.variable:
        return drafted.text, [summary]
    file.parent.mkdir(parents=True, exist_ok=True)
    environment.save_variable(file.parent, drafted.variable, url.strip())
    env_file = file.with_name(environment.FILE_NAME)
    return drafted.text, [
        summary,
        f"The URL has a password, so it is in {env_file}, which git ignores.",
    ]
