"""A file as a listing shows it, and as a table remembers it."""

from dataclasses import dataclass

from seg_assets.core.stored import stored_as

FILE_COLUMN = "_file"


@dataclass(frozen=True, slots=True)
class Listed:
    name: str
    """The path below the source's folder."""
    size: int
    modified: float
    stamp: str
    """Changes whenever the file does."""


@stored_as("HeldFile", "name stamp size modified content arrived rows gone dropped failed")
@dataclass(frozen=True, slots=True)
class FileRecord:
    name: str
    stamp: str = ""
    """Of the version that was loaded. Empty if none was."""
    size: int = 0
    modified: float = 0
    content: str = ""
    """A hash of its bytes, by which it is known under another name."""
    arrived: float = 0
    """When this content was first loaded."""
    rows: int = 0
    gone: bool = False
    dropped: bool = False
    """Its rows were taken out, and stay out until the file changes."""
    failed: str = ""
    """The stamp of a version that could not be read."""

    def is_version(self, file: Listed) -> bool:
        """Whether this version was loaded, with whatever settings."""
        return self.stamp.endswith(f":{file.stamp}")
