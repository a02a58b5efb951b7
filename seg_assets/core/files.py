"""A source file, as a folder's listing shows it and as a table records it."""

from dataclasses import dataclass

from seg_assets.core.stored import stored_as

FILE_COLUMN = "_file"
THINNED = "thinned"
"""The stamp of a file that has lost rows to `drop --where`, and so is no version of it."""


@dataclass(frozen=True, slots=True)
class ListedFile:
    """A file in a folder's listing."""

    name: str
    """The path below the source's folder."""
    size: int
    modified: float
    stamp: str
    """Changes whenever the file does."""


@stored_as("HeldFile", "name stamp size modified content arrived rows gone dropped failed")
@dataclass(frozen=True, slots=True)
class FileRecord:
    """What a table stores about a source file: which version was loaded, and what became of it."""

    name: str
    stamp: str = ""
    """The stamp of the version that was loaded. Empty if none was."""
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

    def is_version(self, file: ListedFile) -> bool:
        """Whether this version of the file is the one that was loaded, with whatever settings."""
        return self.stamp.endswith(f":{file.stamp}")
