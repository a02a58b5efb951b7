"""OAuth access tokens, each fetched once however many threads need it.

Grants belong to the process, and are written nowhere. No run or project can own them: a server may
revoke a refresh token when it replaces it, and each `seg_assets.run()` loads its project anew, with
the old token in its settings. A grant is found by all of its credentials, so only those who hold
the same ones share it.
"""

import math
import threading
import time
from functools import cache
from urllib.parse import quote_plus, urlencode

from seg_assets.core import secrets
from seg_assets.core.errors import LoadError
from seg_assets.sources.http.access import basic_authorization, header_value
from seg_assets.sources.http.settings import OAuth
from seg_assets.sources.http.transport import ApiCall, ApiReply, Pause, Transport

_FORM = {"content-type": "application/x-www-form-urlencoded"}


class _Grant:
    """The current tokens of one set of OAuth credentials."""

    def __init__(self, oauth: OAuth) -> None:
        self.refresh_token = oauth.refresh_token
        self.header: str | None = None
        self.expires = 0.0
        self.lock = threading.Lock()


_grant_of = cache(_Grant)
_grants_lock = threading.Lock()


class OAuthTokens:
    """Fetches and renews access tokens for one feed. Refused credentials are tried only once."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._refusals: dict[OAuth, str] = {}

    def header(self, oauth: OAuth, timeout: float, pause: Pause, stale: str | None = None) -> str:
        """The Authorization header, renewed if it has expired or is still the `stale` one."""
        with _grants_lock:
            grant = _grant_of(oauth)
        while not grant.lock.acquire(timeout=0.2):
            pause(0)
        try:
            if grant.header and grant.header != stale and time.time() < grant.expires:
                return grant.header
            return self._renew(oauth, grant, timeout, pause)
        except LoadError as error:
            raise LoadError(f"there is no OAuth token: {error}") from None
        finally:
            grant.lock.release()

    def _renew(self, oauth: OAuth, grant: _Grant, timeout: float, pause: Pause) -> str:
        if oauth in self._refusals:
            raise LoadError(self._refusals[oauth])
        requested_at = time.time()
        reply = self._request_token(oauth, grant.refresh_token, timeout, pause)
        answer = reply.json if isinstance(reply.json, dict) else {}
        for key in ("access_token", "refresh_token", "id_token"):
            secrets.remember(str(answer.get(key) or ""))
        if not answer.get("access_token"):
            # A success may hold tokens under other names, so it is not quoted.
            cause = f"the answer has only the keys {list(answer)}" if reply.ok else reply.describe()
            self._refusals[oauth] = f"{cause}. Check `oauth`, and renew its `refresh_token`."
            raise LoadError(self._refusals[oauth])
        if grant.refresh_token:
            grant.refresh_token = str(answer.get("refresh_token") or grant.refresh_token)
        lifetime = str(answer.get("expires_in"))
        seconds = float(lifetime) if lifetime.isdecimal() else math.inf
        grant.expires = requested_at + seconds - min(60, seconds / 10)
        grant.header = header_value("authorization", f"Bearer {answer['access_token']}")
        return grant.header

    def _request_token(
        self, oauth: OAuth, refresh_token: str | None, timeout: float, pause: Pause
    ) -> ApiReply:
        def post(fields: dict[str, str | None], headers: dict[str, str]) -> ApiReply:
            body = urlencode({key: value for key, value in fields.items() if value}).encode()
            call = ApiCall("POST", oauth.token_url or "", _FORM | headers, {}, body, timeout)
            return self._transport.send(call, pause)

        grant_type = "refresh_token" if refresh_token else "client_credentials"
        form = {"grant_type": grant_type, "refresh_token": refresh_token, "scope": oauth.scope}
        client = {"client_id": oauth.client_id, "client_secret": oauth.client_secret}
        reply = post(form | client, {})
        # Servers take the client's secret either in the form or in a header.
        refused = reply.status == 401 or (not reply.ok and b"invalid_client" in reply.content)
        if refused and oauth.client_secret:
            login = basic_authorization(
                quote_plus(oauth.client_id or ""), quote_plus(oauth.client_secret)
            )
            return post(form, {"authorization": login})
        return reply
