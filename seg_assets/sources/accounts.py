"""A connection's accounts: as its settings list them, or as something else tells."""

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
_SHORTEST_FOUND_SECRET = 6


@dataclass(frozen=True)
class ListedAccount:
    """An account whose secrets are not looked up yet, so a missing one fails no other."""

    name: str
    settings: Mapping[str, Any] = field(repr=False)
    environment: Mapping[str, str] | None = field(default=None, repr=False)
    """Given only for an account in the project's own settings: no other may name a variable."""

    def account(self) -> Account:
        return Account(self.name, {k: self._filled(k, v) for k, v in self.settings.items()})

    def _filled(self, key: Any, value: Any, *, within_secret: bool = False) -> Any:
        named = secrets.is_secret(str(key))
        if isinstance(value, Mapping):
            # The keys of `oauth` are known, and those that are secret say so.
            within = within_secret or (named and key != "oauth")
            return {k: self._filled(k, v, within_secret=within) for k, v in value.items()}
        if type(value) in (list, tuple):
            return type(value)(self._filled(key, v, within_secret=within_secret) for v in value)
        if isinstance(value, str) and self.environment is not None:
            value = expand(value, self.environment)
        if (named or within_secret) and not str(key).endswith("url"):
            # Beside secrets there are fields such as `has_password: true` and `auth_version: 2`.
            sure = self.environment is not None and named and isinstance(value, str)
            if isinstance(value, str | int) and (sure or len(str(value)) >= _SHORTEST_FOUND_SECRET):
                secrets.remember(str(value))
        return value


def list_accounts(
    site: FeedContext, connections: Mapping[str, Connection], pause: Callable[[float], None]
) -> dict[str, ListedAccount]:
    origin = site.connection.accounts
    assert origin is not None
    if isinstance(origin, Mapping):
        return _checked(ListedAccount(name, own, site.environment) for name, own in origin.items())
    try:
        found: Iterable[Account]
        match origin:
            case ByEndpoint():
                from seg_assets.sources.http.discovery import discover  # late: few need it

                found = discover(origin, site, pause)
            case ByQuery():
                found = _from_query(origin, site, connections)
            case ByFunction():
                found = _from_function(origin, site)
        return _checked(ListedAccount(one.name, one.settings) for one in found)
    except SegAssetsError as error:
        raise type(error)(
            f"cannot list the accounts of {site.connection_name}, so nothing changed: {error}"
        ) from None


def _checked(accounts: Iterable[ListedAccount]) -> dict[str, ListedAccount]:
    found: dict[str, ListedAccount] = {}
    for account in accounts:
        if not account.name or "\0" in account.name:
            raise LoadError("an account has no name. Give each one.")
        if found.setdefault(account.name, account) != account:
            raise LoadError(f"{account.name} is listed twice, with other settings. Keep one.")
        if len(found) > MAX_ACCOUNTS:
            raise LoadError(f"there are more than {MAX_ACCOUNTS:,} accounts. List fewer.")
    return found


def _from_query(
    origin: ByQuery, site: FeedContext, connections: Mapping[str, Connection]
) -> list[Account]:
    """The first column has the name, and the others have settings."""
    from seg_assets.sources.database.connect import (  # late: few need it
        connection_spec,
        open_session,
    )
    from seg_assets.sources.database.relation import pinned

    name = origin.connection or site.connection_name
    if name not in connections:
        raise ConfigError(f"there is no connection {name}. Correct `accounts.connection`.")
    with closing(
        open_session(
            connection_spec(
                name, connections[name], site.folder, site.zone, site.now, site.environment
            )
        )
    ) as session:
        query = pinned(origin.query, session)
        names = [column.name for column in session.describe("q.*", f"({query}\n) q")]
        rows = session.scan(query, MAX_ACCOUNTS + 1)
    return [_named(row[0], dict(zip(names[1:], row[1:], strict=True))) for row in rows]


def _from_function(origin: ByFunction, site: FeedContext) -> list[Account]:
    from seg_assets.sources.function.user_code import explained, resolve  # late: few need it

    function = resolve(origin.function, site.folder)
    with explained(function):
        given = function()
        if isinstance(given, Mapping):
            return [_named(name, own or {}) for name, own in given.items()]
        if isinstance(given, str) or not isinstance(given, Iterable):
            raise ConfigError("the function has to give names, or a mapping of them to settings.")
        return [_named(name, {}) for name in given]


def _named(name: Any, settings: Any) -> Account:
    if isinstance(name, Mapping | list | tuple):
        raise ConfigError("an account's name has to be one value. Give a mapping for settings.")
    if not isinstance(settings, Mapping):
        raise ConfigError(f'the settings of {name} have to be a mapping, such as {{"token": ...}}.')
    own = {key: value for key, value in settings.items() if value is not None}
    return Account("" if name is None else as_text(name), own)
