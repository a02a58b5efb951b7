"""List a connection's accounts: from its settings, an endpoint, a query or a function."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from seg_assets.core import secrets
from seg_assets.core.errors import ConfigError, LoadError, SegAssetsError
from seg_assets.core.segment_info import Account
from seg_assets.core.settings import expand
from seg_assets.core.values import as_text
from seg_assets.sources.connection import ByEndpoint, ByFunction, ByQuery, Connection
from seg_assets.sources.feed import FeedContext

MAX_ACCOUNTS = 100_000
_SHORTEST_LIKELY_SECRET = 6


@dataclass(frozen=True)
class ListedAccount:
    """An account whose `${NAME}`s are not expanded yet, so a missing one fails no other account."""

    name: str
    settings: Mapping[str, Any] = field(repr=False)
    environment: Mapping[str, str] | None = field(default=None, repr=False, compare=False)
    """Given only for an account in the project's own settings: no other may name a variable."""

    def account(self) -> Account:
        return Account(self.name, {k: self._expanded(k, v) for k, v in self.settings.items()})

    def _expanded(self, key: Any, value: Any, *, within_secret: bool = False) -> Any:
        """A setting's value with its variables expanded. Its secrets are redacted from now on."""
        has_secret_name = secrets.is_secret(str(key))
        if isinstance(value, Mapping):
            # The keys of `oauth` are known, and those that are secret say so.
            within = within_secret or (has_secret_name and key != "oauth")
            return {k: self._expanded(k, v, within_secret=within) for k, v in value.items()}
        if type(value) in (list, tuple):
            return type(value)(self._expanded(key, v, within_secret=within_secret) for v in value)
        if isinstance(value, str) and self.environment is not None:
            value = expand(value, self.environment)
        if (has_secret_name or within_secret) and not str(key).endswith("url"):
            # Beside secrets there are fields such as `has_password: true` and `auth_version: 2`.
            is_certain = self.environment is not None and has_secret_name and isinstance(value, str)
            if isinstance(value, str | int) and (
                is_certain or len(str(value)) >= _SHORTEST_LIKELY_SECRET
            ):
                secrets.remember(str(value))
        return value


def list_accounts(
    context: FeedContext, connections: Mapping[str, Connection], pause: Callable[[float], None]
) -> dict[str, ListedAccount]:
    origin = context.connection.accounts
    assert origin is not None
    if isinstance(origin, Mapping):
        return _by_name(
            ListedAccount(name, settings, context.environment) for name, settings in origin.items()
        )
    try:
        accounts: Iterable[Account]
        match origin:
            case ByEndpoint():
                from seg_assets.sources.http.discovery import discover  # late: few need it

                accounts = discover(origin, context, pause)
            case ByQuery():
                accounts = _from_query(origin, context, connections)
            case ByFunction():
                accounts = _from_function(origin, context)
        return _by_name(ListedAccount(account.name, account.settings) for account in accounts)
    except SegAssetsError as error:
        raise type(error)(
            f"cannot list the accounts of {context.connection_name}, so nothing changed: {error}"
        ) from None


def _by_name(accounts: Iterable[ListedAccount]) -> dict[str, ListedAccount]:
    """The accounts by name. Refuses a missing name, a conflict, and too many accounts."""
    by_name: dict[str, ListedAccount] = {}
    for account in accounts:
        if not account.name or "\0" in account.name:
            raise LoadError("an account has no name. Give each one.")
        if by_name.setdefault(account.name, account) != account:
            raise LoadError(f"{account.name} is listed twice, with other settings. Keep one.")
        if len(by_name) > MAX_ACCOUNTS:
            raise LoadError(f"there are more than {MAX_ACCOUNTS:,} accounts. List fewer.")
    return by_name


def _from_query(
    origin: ByQuery, context: FeedContext, connections: Mapping[str, Connection]
) -> list[Account]:
    """The accounts of a query, whose first column has the name and whose others have settings."""
    from seg_assets.sources.database.connect import (  # late: few need it
        connection_spec,
        open_session,
    )
    from seg_assets.sources.database.relation import pinned

    name = origin.connection or context.connection_name
    if name not in connections:
        raise ConfigError(f"there is no connection {name}. Correct `accounts.connection`.")
    spec = connection_spec(
        name, connections[name], context.folder, context.zone, context.now, context.environment
    )
    with closing(open_session(spec)) as session:
        query = pinned(origin.query, session)
        names = [column.name for column in session.describe("q.*", f"({query}\n) q")]
        rows = session.scan(query, MAX_ACCOUNTS + 1)
    return [_account(row[0], dict(zip(names[1:], row[1:], strict=True))) for row in rows]


def _from_function(origin: ByFunction, context: FeedContext) -> list[Account]:
    from seg_assets.sources.function.user_code import explained, resolve  # late: few need it

    function = resolve(origin.function, context.folder)
    with explained(function):
        given = function()
        if isinstance(given, Mapping):
            return [_account(name, settings or {}) for name, settings in given.items()]
        if isinstance(given, str) or not isinstance(given, Iterable):
            raise ConfigError("the function has to give names, or a mapping of them to settings.")
        return [_account(name, {}) for name in given]


def _account(name: Any, settings: Any) -> Account:
    if isinstance(name, Mapping | list | tuple):
        raise ConfigError("an account's name has to be one value. Give a mapping for settings.")
    if not isinstance(settings, Mapping):
        raise ConfigError(f'the settings of {name} have to be a mapping, such as {{"token": ...}}.')
    given = {key: value for key, value in settings.items() if value is not None}
    return Account("" if name is None else as_text(name), given)
