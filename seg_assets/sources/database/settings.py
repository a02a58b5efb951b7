"""The settings of a database source."""

from typing import Annotated, ClassVar, Self

from pydantic import AfterValidator, model_validator

from seg_assets.core.date_format import DateFormat
from seg_assets.core.errors import ConfigError
from seg_assets.core.settings import Settings, Texts, code
from seg_assets.core.table_kinds import DATABASE
from seg_assets.sources.base import Source
from seg_assets.sources.database.engines import SQL_MODES


def _known_format(text: str) -> str:
    try:
        DateFormat.parse(text)
    except ConfigError as error:
        raise ValueError(str(error).rstrip(".")) from None
    return text


class Join(Settings):
    """An inner join with one other table, which only filters unless `columns` names its columns."""

    table: str
    condition: str


class DatabaseSource(Source):
    """A table or a query in a database."""

    connection: str
    table: str | None = None
    query: str | None = None
    columns: Texts = ()
    where: str | None = None
    join: Join | None = None
    date_format: Annotated[str, AfterValidator(_known_format)] | None = None
    null_values: Texts = ()

    label: ClassVar = "a database"
    sign: ClassVar = "table"
    kind: ClassVar = DATABASE
    badge: ClassVar = "sql"
    modes: ClassVar = SQL_MODES

    def in_words(self) -> str:
        what = f"table {code(self.table)}" if self.table else "a query"
        return f"{what} of {code(self.connection)}"

    @model_validator(mode="after")
    def _check_one_origin(self) -> Self:
        if bool(self.table) == bool(self.query):
            raise ValueError("give either `table` or `query`")
        if self.query and self.join:
            raise ValueError("`join` goes with `table`. Write the join in the `query`")
        return self
