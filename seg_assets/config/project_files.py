"""The files that a project was read from, as they were then."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class ProjectFiles:
    """Reads each file once, so that a later edit can be told and the project can be read again."""

    contents: dict[Path, bytes] = field(default_factory=dict, repr=False)
    """By absolute path, in the order in which they were read."""

    def read(self, file: Path, limit: int = -1) -> bytes:
        if (file := file.absolute()) not in self.contents:
            with file.open("rb") as stream:
                self.contents[file] = stream.read(limit)
        return self.contents[file]

    def edited(self) -> dict[Path, bytes | None]:
        """The files that have changed since, each with its content, or None if it is gone."""
        now = {file: _content(file) for file in self.contents}
        return {file: data for file, data in now.items() if data != self.contents[file]}


def _content(file: Path) -> bytes | None:
    try:
        return file.read_bytes()
    except OSError:
        return None
