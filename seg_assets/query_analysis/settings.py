"""The settings of a transform."""

from typing import Any, Self

from pydantic import Field, model_validator

from seg_assets.core.settings import Settings

MAX_SQL_CHARACTERS = 1_000_000


class TransformSettings(Settings):
    """A transform's block in the project: its SQL, and how it is run."""

    sql: str | None = Field(default=None, min_length=1, max_length=MAX_SQL_CHARACTERS)
    """A query, or the path of a .sql file."""
    file: str | None = None
    description: str | None = None
    schedule: str | None = None
    retries: int = Field(default=3, ge=0, le=20)
    retention_days: float = Field(default=5, ge=0, le=36_500)
    memory_limit: str | None = Field(default=None, pattern=r"(?i)^\d+(\.\d+)? ?[MGT]i?B$")

    @property
    def path(self) -> str | None:
        text = (self.sql or "").strip()
        names_file = text.lower().endswith(".sql") and "\n" not in text and "--" not in text
        return text if names_file else self.file

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, given: Any) -> Any:
        return {"sql": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _check_one_origin(self) -> Self:
        if bool(self.sql) == bool(self.file):
            raise ValueError("give `sql`: a query, or the path of a .sql file")
        return self
