"""Write the demo's files. One that exists is never replaced."""

import os
import tempfile
from datetime import UTC, datetime
from pathlib import Path
from string import Template

from seg_assets.core.errors import ConfigError
from seg_assets.demo.database import first_document, first_sale, write_database
from seg_assets.orchestration import home

CONFIG = "segments.yaml"
DATABASE = "erp.db"

_TEMPLATE = Path(__file__).with_name(CONFIG)
_MARK = b"# The seg-assets demo."


def write_project(folder: Path) -> Path:
    """Write what is missing of the demo, and give the path of its `segments.yaml`."""
    config, database = folder / CONFIG, folder / DATABASE
    _check_ours(folder)
    if config.exists() and database.exists():
        return config
    folder.mkdir(parents=True, exist_ok=True)
    now = datetime.now(UTC).replace(tzinfo=None)
    text = Template(_TEMPLATE.read_text(encoding="utf-8")).substitute(
        first_document=first_document(now.date()), first_sale=first_sale(now.date())
    )
    # Each file appears whole, and the one with the mark first, so an interrupted demo can go on.
    with tempfile.TemporaryDirectory(prefix=".seg-assets-", dir=folder) as scratch:
        Path(scratch, CONFIG).write_text(text, encoding="utf-8")
        write_database(Path(scratch, DATABASE), now)
        for file in (config, database):
            if not os.path.lexists(file):
                Path(scratch, file.name).rename(file)
    return config


def _check_ours(folder: Path) -> None:
    config = folder / CONFIG
    if config.is_file() and config.read_bytes().startswith(_MARK):
        return
    for name in (CONFIG, DATABASE, "lake", home.FOLDER):
        if os.path.lexists(folder / name):
            raise ConfigError(
                f"{folder / name} exists and is not the demo's. "
                "Name a new folder: `seg-assets demo FOLDER`."
            )
