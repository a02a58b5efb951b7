"""The settings of a connection and of a database source."""

from typing import Annotated, Self

from pydantic import AfterValidator, model_validator

from seg_assets.core.date_format import DateFormat
from seg_assets.core.errors import ConfigError
from seg_assets.core.settings import Settings, Texts


def _known_format(text: str) -> str:
    try:
        DateFormat.parse(text)
    except ConfigError as error:
        raise ValueError(str(error).rstrip(".")) from None
    return text


class Join(Settings):
    table: str
    condition: str


class DatabaseSource(Settings):
    connection: str
    table: str | None = None
    query: str | None = None
    columns: Texts = ()
    where: str | None = None
    join: Join | None = None
    date_format: Annotated[str, AfterValidator(_known_format)] | None = None
    null_values: Texts = ()

    @model_validator(mode="after")
    def _check_one_origin(self) -> Self:
        if bool(self.table) == bool(self.query):
            raise ValueError("give either `table` or `query`")
        if self.query and self.join:
            raise ValueError("`join` goes with `table`. Write the join in the `query`")
        return self
