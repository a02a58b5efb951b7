"""Where one account's requests go, and what they carry: the connection's keys, then its own."""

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
    names_in,
    protect,
)
from seg_assets.sources.http.settings import HttpAccess, OAuth

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


@dataclass(frozen=True, repr=False)
class Access:
    url: str
    headers: Mapping[str, str]
    """Names are in lower case."""
    params: Mapping[str, str]
    oauth: OAuth | None
    timeout: float

    def locate(self, endpoint: str) -> str:
        if endpoint.lower().startswith(("http://", "https://")):
            return follow(self.url, endpoint, "`endpoint`")
        if not endpoint or endpoint.startswith("?"):
            return self.url + endpoint
        return f"{self.url.rstrip('/')}/{endpoint.lstrip('/')}"


def access_of(connection: Connection, fill: Placeholders) -> Access:
    try:
        return _access(HttpConnection.of(connection), _own(fill), fill)
    except ConfigError as error:
        if fill.settings.keys() & {"url", *HttpAccess.model_fields}:
            raise AccountError(str(error)) from None
        raise


def _access(connection: HttpConnection, own: HttpAccess, fill: Placeholders) -> Access:
    url = str(fill.settings.get("url") or expand(connection.url, fill.environment)).strip()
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
        protect(name, value)
    params |= _merged(connection.params, own.params, connection, fill)

    # What an account says of its identity stands before all that the connection says.
    headers = _merged(_lowered(connection.headers), _lowered(own.headers), connection, fill)
    is_spelled_out = "authorization" in headers and (
        "authorization" in _lowered(own.headers)
        or bool(names_in(_lowered(connection.headers)["authorization"]))
    )
    has_own = is_spelled_out or own.token is not None
    oauth = (
        _oauth(connection.oauth, own.oauth, fill.environment) if own.oauth or not has_own else None
    )
    if not oauth and not is_spelled_out and own.token is not None:
        headers["authorization"] = _bearer(own.token)
    elif not oauth and not has_own and connection.token is not None:
        headers["authorization"] = _bearer(expand(connection.token, fill.environment))
    elif parts.auth:
        user, _, password = parts.auth.partition(":")
        headers.setdefault("authorization", basic(unquote(user), unquote(password)))
    return Access(
        f"{origin(url)}{parts.path or ''}",
        {name: header_value(name, value) for name, value in headers.items()},
        params,
        oauth,
        own.timeout if "timeout" in own.model_fields_set else connection.timeout,
    )


def basic(user: str, password: str) -> str:
    encoded = b64encode(f"{user}:{password}".encode()).decode()
    secrets.remember(password or user)
    secrets.remember(encoded)
    return f"Basic {encoded}"


def header_value(name: str, value: str) -> str:
    if not _HEADER_NAME.fullmatch(name):
        raise ConfigError("a name in `headers` holds a space or a sign such as `:`. Remove it.")
    if _CONTROL.search(value):
        raise LoadError(
            f"the header {name} would hold a line break or another control character. Remove it."
        )
    # http.client writes Latin-1, so this sends UTF-8.
    return value.encode().decode("latin-1")


def _own(fill: Placeholders) -> HttpAccess:
    given = {key: fill.settings.get(key) for key in HttpAccess.model_fields}
    try:
        return HttpAccess.model_validate({k: v for k, v in given.items() if v is not None})
    except ValidationError as error:
        mistake = error.errors()[0]
        place = ".".join(map(str, mistake["loc"]))
        raise ConfigError(f"the account's `{place}` is wrong: {mistake['msg']}.") from None


def _lowered(headers: Mapping[str, str]) -> dict[str, str]:
    return {name.lower(): value for name, value in headers.items()}


def _merged(
    shared: Mapping[str, str], own: Mapping[str, str], connection: Connection, fill: Placeholders
) -> dict[str, str]:
    is_listing = connection.accounts is not None and "account" not in fill.given
    values = {
        name: fill.text(template)
        for name, template in shared.items()
        if name not in own and not (is_listing and names_in(template))
    } | dict(own)
    account = fill.given.get("account", "")
    for name, value in values.items():
        if (name in own or not names_in(shared[name])) and value not in account:
            protect(name, value)
            if is_secret(name):
                # A server that repeats `Token abc` may leave out the first word.
                secrets.remember(value.strip().rpartition(" ")[2])
    return values


def _bearer(token: str) -> str:
    if not (token := token.strip()):
        raise LoadError("`token` is empty. Set it.")
    secrets.remember(token)
    return f"Bearer {token}"


def _oauth(shared: OAuth | None, own: OAuth | None, environment: Mapping[str, str]) -> OAuth | None:
    if not (shared or own):
        return None
    keys = own.model_dump(exclude_none=True) if own else {}
    for key, value in (shared.model_dump(exclude_none=True) if shared else {}).items():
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
