"""HTTP URLs, and the rule that a link may not leave its origin.

They are parsed by urllib3, which also sends them, so that the check and the request agree on the
host.
"""

from collections.abc import Mapping
from urllib.parse import quote, unquote_plus, urlencode, urljoin

from urllib3.util import parse_url

from seg_assets.core.errors import LoadError

_PORTS = {"http": 80, "https": 443}


def origin(url: str) -> str | None:
    """A URL's scheme, host and port, or None if it is not an HTTP URL."""
    try:
        parts = parse_url(url)
    except ValueError:
        return None
    if parts.scheme not in _PORTS or not parts.host:
        return None
    port = "" if parts.port in (None, _PORTS[parts.scheme]) else f":{parts.port}"
    return f"{parts.scheme}://{parts.host}{port}"


def follow(url: str, link: str, what: str) -> str:
    """Resolve a link against a URL, and refuse another origin. `what` names it in the error."""
    try:
        target = urljoin(url, link)
    except ValueError:
        target = ""
    if origin(target) != origin(url):
        raise LoadError(
            f"{what} leads to {origin(target) or 'no HTTP address'}, and credentials go only to "
            f"{origin(url)}. If the API has moved, change the `url` that you gave."
        )
    return target


def with_query(url: str, values: Mapping[str, str]) -> str:
    """Set these parameters in a URL, and leave its others spelled as they are."""
    if not values:
        return url
    path, _, query = url.partition("#")[0].partition("?")
    kept = [p for p in query.split("&") if p and unquote_plus(p.partition("=")[0]) not in values]
    return f"{path}?{'&'.join([*kept, urlencode(values, quote_via=quote)])}"
