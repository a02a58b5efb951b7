"""List a connection's accounts from an endpoint.

What the endpoint says of an account never changes where that account's requests go.
"""

from collections.abc import Callable
from contextlib import closing
from typing import Any

from seg_assets.core.errors import LoadError
from seg_assets.core.segment_info import Account
from seg_assets.sources.connection import ByEndpoint
from seg_assets.sources.feed import FeedContext
from seg_assets.sources.http.client import ApiClient
from seg_assets.sources.http.json_paths import find
from seg_assets.sources.http.placeholders import Placeholders
from seg_assets.sources.http.settings import HttpAccess

_IGNORED_FIELDS = {"url", *HttpAccess.model_fields} - {"token"}


def discover(
    request: ByEndpoint, context: FeedContext, pause: Callable[[float], None]
) -> list[Account]:
    """The accounts of every page. A listing that breaks off is an error."""
    with closing(ApiClient(request, context)) as client:
        pages = client.pages(Placeholders(), pause)
        return [_account(record, request.id) for page in pages for record in page]


def _account(record: Any, id_path: str) -> Account:
    fields = record if isinstance(record, dict) else {}
    name = find(record, id_path, "accounts.id") if isinstance(record, dict) else record
    if not (isinstance(name, str) and name):
        raise LoadError(
            f"an account's `{id_path}` is empty, or is neither text nor a number. "
            "Check `accounts.id` and `accounts.records`."
        )
    settings = {
        key: str(value).lower() if isinstance(value, bool) else str(value)
        for key, value in fields.items()
        if isinstance(value, str | bool) and key not in _IGNORED_FIELDS
    }
    return Account(str(name), settings)
