"""The settings of a connection: to a database, a place with files, an API or Kafka."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, Discriminator, Field, Tag

from seg_assets.core.settings import Settings
from seg_assets.net.waits import MAX_WAIT, Waits
from seg_assets.sources.function.settings import Function
from seg_assets.sources.http.settings import HttpAccess, Request
from seg_assets.sources.kafka.settings import KafkaAccess

MAX_PARALLEL = 256


class ByEndpoint(Request):
    id: str = "id"


class ByQuery(Settings):
    query: str
    connection: str | None = None


class ByFunction(Settings):
    function: Function


def _named(given: Any) -> Any:
    if isinstance(given, list | tuple) and not any(isinstance(n, dict | list) for n in given):
        return {str(name): {} for name in given}
    return {k: {} if v is None else v for k, v in given.items()} if type(given) is dict else given


def _origin(given: Any) -> str:
    """An account may be named `query`, and then has settings below it."""
    for sign, model in {"endpoint": ByEndpoint, "query": ByQuery, "function": ByFunction}.items():
        value = given.get(sign) if isinstance(given, dict) else None
        if isinstance(given, model) or not isinstance(value, dict | None):
            return model.__name__
    return "listed"


Listed = Annotated[Mapping[str, Mapping[str, Any]], BeforeValidator(_named), Field(min_length=1)]
Accounts = Annotated[
    Annotated[Listed, Tag("listed")]
    | Annotated[ByEndpoint, Tag("ByEndpoint")]
    | Annotated[ByQuery, Tag("ByQuery")]
    | Annotated[ByFunction, Tag("ByFunction")],
    Discriminator(_origin),
]


class Connection(HttpAccess, KafkaAccess):
    url: str = Field(default="", repr=False)
    max_parallel: int | None = Field(default=None, ge=1, le=MAX_PARALLEL)
    max_wait: float = Field(default=MAX_WAIT, gt=0, le=7 * 86_400)
    poll_seconds: int | None = Field(default=None, ge=1, le=7 * 86_400)
    accounts: Accounts | None = Field(default=None, repr=False)

    # S3
    endpoint_url: str | None = None
    region: str | None = None
    access_key_id: str | None = Field(default=None, repr=False)
    secret_access_key: str | None = Field(default=None, repr=False)
    session_token: str | None = Field(default=None, repr=False)

    # SFTP
    known_hosts: str | None = None
    private_key: str | None = None

    @property
    def waits(self) -> Waits:
        return Waits(self.timeout, self.max_wait)
