"""The settings of a destination."""

from pydantic import Field

from seg_assets.core.settings import Settings


class Destination(Settings):
    """The database table that gets a copy of a table or a transform."""

    connection: str
    table: str | None = Field(default=None, min_length=1)
    """May be `schema.table`. Defaults to the name in the project."""
