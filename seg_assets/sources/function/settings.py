"""The settings of a function as a source."""

import re
from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, PlainValidator, model_validator

from seg_assets.core.protocols import KEY_MODES
from seg_assets.core.settings import Texts, code
from seg_assets.core.table_kinds import FEEDS
from seg_assets.sources.base import Source


def _function(given: Any) -> Any:
    if callable(given) or re.fullmatch(r"\w+(\.\w+)*:\w+(\.\w+)*", str(given)):
        return given
    raise ValueError("write the module and the function's name, as in my_package.loading:read")


Function = Annotated[
    str | Callable[..., Any], PlainValidator(_function, json_schema_input_type=str)
]


class FunctionSource(Source):
    """A Python function that returns the rows of each segment.

    `table`, `query` or `path` name what is cut into segments. The function does the reading.
    """

    function: Function
    table: str | None = None
    query: str | None = None
    where: str | None = None
    date_format: str | None = None
    null_values: Texts = ()
    path: str | None = None
    settle_seconds: float = Field(default=2, ge=0, le=3_600)
    processes: bool = False

    label: ClassVar = "a function"
    sign: ClassVar = "function"
    kind: ClassVar = FEEDS
    badge: ClassVar = "python"
    consistency: ClassVar = "Each call at a moment of its own"
    tested_on: ClassVar = "Needs no server"
    modes: ClassVar = (KEY_MODES, "accounts", "files")

    def in_words(self) -> str:
        return f"the function {code(getattr(self.function, '__name__', self.function))}"

    @model_validator(mode="after")
    def _check(self) -> Self:
        if sum(map(bool, (self.table, self.query, self.path))) > 1:
            raise ValueError("give only one of `table`, `query` and `path`")
        if (self.table or self.query) and not self.connection:
            raise ValueError("`table` and `query` need a `connection`. Add it")
        if self.where and not (self.table or self.query):
            raise ValueError("`where` needs a `table` or a `query`. Filter in the function")
        if self.processes and not isinstance(self.function, str):
            raise ValueError("another process needs the function's name. Write it as module:name")
        return self
