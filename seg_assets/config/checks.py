"""The settings of the checks that a table or a transform has to pass before it is published."""

from collections.abc import Mapping
from typing import Literal, Self, get_args

from pydantic import Field, field_validator, model_validator

from seg_assets.core.settings import Name, Section, Texts

CheckKind = Literal["unique", "not_null", "rows", "table"]

_LONGEST_SQL = 10_000
_MOST_CHECKS = 200
_BUILT_IN = ("completeness", "freshness")


class Check(Section):
    """One check: `unique` or `not_null` columns, or SQL on each of the `rows` or on the `table`."""

    unique: Texts = ()
    not_null: Texts = ()
    rows: str | None = Field(default=None, max_length=_LONGEST_SQL)
    table: str | None = Field(default=None, max_length=_LONGEST_SQL)
    warn: bool = False

    @property
    def kind(self) -> CheckKind:
        kinds: tuple[CheckKind, ...] = get_args(CheckKind)
        return next(kind for kind in kinds if getattr(self, kind))

    @property
    def columns(self) -> tuple[str, ...]:
        return self.unique or self.not_null

    @property
    def sql(self) -> str:
        return self.rows or self.table or ""

    @property
    def rule(self) -> str:
        """What it asks, on one line, such as `unique: email`."""
        return f"{self.kind}: {', '.join(self.columns) or ' '.join(self.sql.split())}"

    @model_validator(mode="after")
    def _check_one_kind(self) -> Self:
        if sum(bool(getattr(self, kind)) for kind in get_args(CheckKind)) != 1:
            raise ValueError("give a check exactly one of `unique`, `not_null`, `rows` and `table`")
        return self


class CheckSettings(Section):
    """The checks, by name. An empty one switches off its namesake in a database's `defaults`."""

    checks: Mapping[Name, Check | None] = Field(default={}, max_length=_MOST_CHECKS)

    @field_validator("checks")
    @classmethod
    def _check_names(cls, checks: Mapping[str, Check | None]) -> Mapping[str, Check | None]:
        if taken := [name for name in _BUILT_IN if name in checks]:
            raise ValueError(f"`{taken[0]}` is the name of a built-in check. Choose another")
        return checks
