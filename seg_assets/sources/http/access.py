"""The URL and credentials of an account's requests: its settings over the connection's."""

import re
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import parse_qsl, unquote

from pydantic import ValidationError
from urllib3.util import parse_url

from seg_assets.core import secrets
from seg_assets.core.errors import ConfigError, LoadError
from seg_assets.core.secrets import is_secret
from seg_assets.core.settings import expand
from seg_assets.net.urls import follow, origin
from seg_assets.sources.connection import Connection, HttpConnection
from seg_assets.sources.http.placeholders import (
    AccountError,
    Placeholders,
    hide_if_secret,
    names_in,
)
from seg_assets.sources.http.settings import HttpAccess, OAuth

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


@dataclass(frozen=True, repr=False)
class RequestAccess:
    """Where one account's requests go, and the credentials that they carry."""

    url: str
    headers: Mapping[str, str]
    """Names are in lower case."""
    params: Mapping[str, str]
    oauth: OAuth | None
    timeout: float

    def locate(self, endpoint: str) -> str:
        """The URL of an endpoint, which has to be at the origin of the base URL."""
        if endpoint.lower().startswith(("http://", "https://")):
            return follow(self.url, endpoint, "`endpoint`")
        if not endpoint or endpoint.startswith("?"):
            return self.url + endpoint
        return f"{self.url.rstrip('/')}/{endpoint.lstrip('/')}"


def access_of(connection: Connection, placeholders: Placeholders) -> RequestAccess:
    """Combine the connection's settings with those of the placeholders' account."""
    try:
        return _access(HttpConnection.of(connection), _account_keys(placeholders), placeholders)
    except ConfigError as error:
        if placeholders.settings.keys() & {"url", *HttpAccess.model_fields}:
            raise AccountError(str(error)) from None
        raise


def _access(
    connection: HttpConnection, account_keys: HttpAccess, placeholders: Placeholders
) -> RequestAccess:
    environment = placeholders.environment
    url = str(placeholders.settings.get("url") or expand(connection.url, environment)).strip()
    if "{" in url:
        raise ConfigError(
            "`url` takes no placeholders. Put them in `endpoint`, or give each account a `url`."
        )
    if not origin(url):
        raise ConfigError(
            "the `url` of an API starts with https:// or http://, and a host. Set it."
        )
    parts = parse_url(url)
    params = dict(parse_qsl(parts.query or "", keep_blank_values=True))
    for name, value in params.items():
        hide_if_secret(name, value)
    params |= _merged(connection.params, account_keys.params, connection, placeholders)

    # Any credential of the account takes precedence over all of the connection's.
    headers = _merged(
        _lower_names(connection.headers),
        _lower_names(account_keys.headers),
        connection,
        placeholders,
    )
    has_explicit_header = "authorization" in headers and (
        "authorization" in _lower_names(account_keys.headers)
        or bool(names_in(_lower_names(connection.headers)["authorization"]))
    )
    has_account_login = has_explicit_header or account_keys.token is not None
    oauth = None
    if account_keys.oauth or not has_account_login:
        oauth = _oauth(connection.oauth, account_keys.oauth, environment)
    if not oauth and not has_explicit_header and account_keys.token is not None:
        headers["authorization"] = _bearer(account_keys.token)
    elif not oauth and not has_account_login and connection.token is not None:
        headers["authorization"] = _bearer(expand(connection.token, environment))
    elif parts.auth:
        user, _, password = parts.auth.partition(":")
        headers.setdefault("authorization", basic_authorization(unquote(user), unquote(password)))
    return RequestAccess(
        f"{origin(url)}{parts.path or ''}",
        {name: header_value(name, value) for name, value in headers.items()},
        params,
        oauth,
        account_keys.timeout if "timeout" in account_keys.model_fields_set else connection.timeout,
    )


def basic_authorization(user: str, password: str) -> str:
    """The header value for HTTP Basic authentication, which messages hide from now on."""
    encoded = b64encode(f"{user}:{password}".encode()).decode()
    secrets.remember(password or user)
    secrets.remember(encoded)
    return f"Basic {encoded}"


def header_value(name: str, value: str) -> str:
    """Check a header, and encode its value for sending."""
    if not _HEADER_NAME.fullmatch(name):
        raise ConfigError(
            "a name in `headers` holds a space or a character such as `:`. Remove it."
        )
    if _CONTROL.search(value):
        raise LoadError(
            f"the header {name} would hold a line break or another control character. Remove it."
        )
    # http.client writes Latin-1, so this sends UTF-8.
    return value.encode().decode("latin-1")


def _account_keys(placeholders: Placeholders) -> HttpAccess:
    given = {key: placeholders.settings.get(key) for key in HttpAccess.model_fields}
    try:
        return HttpAccess.model_validate({k: v for k, v in given.items() if v is not None})
    except ValidationError as error:
        mistake = error.errors()[0]
        place = ".".join(map(str, mistake["loc"]))
        raise ConfigError(f"the account's `{place}` is wrong: {mistake['msg']}.") from None


def _lower_names(headers: Mapping[str, str]) -> dict[str, str]:
    return {name.lower(): value for name, value in headers.items()}


def _merged(
    connection_keys: Mapping[str, str],
    account_keys: Mapping[str, str],
    connection: Connection,
    placeholders: Placeholders,
) -> dict[str, str]:
    """Headers or parameters: the connection's with placeholders filled, then the account's."""
    is_listing = connection.accounts is not None and "account" not in placeholders.given
    values = {
        name: placeholders.text(template)
        for name, template in connection_keys.items()
        if name not in account_keys and not (is_listing and names_in(template))
    } | dict(account_keys)
    account = placeholders.given.get("account", "")
    for name, value in values.items():
        if (name in account_keys or not names_in(connection_keys[name])) and value not in account:
            hide_if_secret(name, value)
            if is_secret(name):
                # A server that repeats `Token abc` may leave out the first word.
                secrets.remember(value.strip().rpartition(" ")[2])
    return values


def _bearer(token: str) -> str:
    if not (token := token.strip()):
        raise LoadError("`token` is empty. Set it.")
    secrets.remember(token)
    return f"Bearer {token}"


def _oauth(
    connection_keys: OAuth | None, account_keys: OAuth | None, environment: Mapping[str, str]
) -> OAuth | None:
    if not (connection_keys or account_keys):
        return None
    keys = account_keys.model_dump(exclude_none=True) if account_keys else {}
    defaults = connection_keys.model_dump(exclude_none=True) if connection_keys else {}
    for key, value in defaults.items():
        if key not in keys:
            keys[key] = expand(value, environment)
    oauth = OAuth(**{key: value.strip() for key, value in keys.items()})
    secrets.remember(oauth.client_secret or "")
    secrets.remember(oauth.refresh_token or "")
    if not origin(oauth.token_url or ""):
        raise ConfigError("`oauth` needs a `token_url` that starts with https://. Set it.")
    if oauth.refresh_token == "" or not (oauth.refresh_token or oauth.client_secret):
        raise LoadError("`oauth` has no `refresh_token`. Set it.")
    return oauth
