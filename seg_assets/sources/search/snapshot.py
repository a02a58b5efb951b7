"""Open a search connection for a run, with one point in time for each table."""

import threading
from base64 import b64encode
from collections.abc import Callable
from contextlib import closing, suppress
from datetime import UTC, datetime
from time import sleep
from urllib.parse import quote

from seg_assets.core import secrets
from seg_assets.core.errors import ConfigError, LoadError, StartOverError, blaming
from seg_assets.net.slots import Slots
from seg_assets.sources import json_text
from seg_assets.sources.database.settings import DatabaseSource
from seg_assets.sources.database.snapshot import ConnectionSpec, TypeHints
from seg_assets.sources.search.client import Json, SearchAddress, SearchClient
from seg_assets.sources.search.documents import Documents
from seg_assets.sources.search.mapping import alias_filter, fields_of, has_unmapped
from seg_assets.sources.search.point_in_time import KEEP_ALIVE, PointInTime
from seg_assets.sources.search.queries import EVERYTHING, all_of
from seg_assets.sources.search.view import SearchView

PAGE_SIZE = 2_000
TOUCH_SECONDS = 60.0
_UPKEEP_TIMEOUT_SECONDS = 10


class SearchSnapshot:
    """Opens points in time, keeps them alive while the run lasts, and closes them."""

    def __init__(self, spec: ConnectionSpec) -> None:
        self.opened_at = datetime.now(UTC)
        self.pause: Callable[[float], None] = sleep
        self._elastic = spec.url.drivername.startswith("elasticsearch")
        self._address = address = _address(spec)
        self._client = SearchClient(address)
        self._slots = Slots(
            spec.name,
            spec.max_parallel,
            f"{address.host}:{address.port}",
            patience=spec.waits.longest,
        )
        self._points: list[PointInTime] = []
        self._tables: dict[str, tuple[PointInTime, Json]] = {}
        self._closed = threading.Event()
        threading.Thread(target=self._keep_alive, daemon=True).start()

    def view(self, source: DatabaseSource, type_hints: TypeHints) -> SearchView:
        SearchView.refuse_settings(source, "date_format", "null_values")
        table = source.table or ""
        if table not in self._tables:
            with blaming("source.table"):
                self._tables[table] = self._open(table)
        point, indexes = self._tables[table]
        fields = fields_of(indexes)
        with blaming("source.where"):
            where = all_of(alias_filter(table, indexes), _query(source.where))
            if source.where:
                point.search(self._client, {"query": where, "size": 1, "_source": False})
        documents = Documents(
            self._client, self._slots, self.pause, point, _uuids(indexes), fields, where
        )
        all_columns = [
            "_id",
            *(["_index"] if list(indexes) != [table] else []),
            *(name for name in fields if not _is_nested(name, fields)),
            *(["_source"] if has_unmapped(indexes) else []),
        ]
        return SearchView.of(documents, source.columns or all_columns, type_hints)

    def interrupt(self) -> None:
        self._client.interrupt()

    def close(self) -> None:
        self._closed.set()
        self._client.close()
        with closing(SearchClient(self._address, _UPKEEP_TIMEOUT_SECONDS)) as client:
            for point in self._points:
                with suppress(LoadError):  # then it expires by itself
                    if self._elastic:
                        client.request("DELETE", "/_pit", {"id": point.id})
                    else:
                        client.request("DELETE", "/_search/point_in_time", {"pit_id": [point.id]})

    def _open(self, table: str) -> tuple[PointInTime, Json]:
        # Such names are the server's own endpoints, or steps of a path.
        if table.startswith("_") or not table.strip("."):
            raise ConfigError(
                f"{table} is not a name of an index. Give an index, alias or pattern."
            )
        request, path = self._client.request, f"/{quote(table, safe=',*')}"
        if not (before := request("GET", path)):
            raise ConfigError(f"no index matches {table}. Correct the name or the pattern.")
        if self._elastic:
            point_id = request("POST", f"{path}/_pit?keep_alive={KEEP_ALIVE}")["id"]
        else:
            options = f"keep_alive={KEEP_ALIVE}&allow_partial_pit_creation=false"
            point_id = request("POST", f"{path}/_search/point_in_time?{options}")["pit_id"]
        windows = (
            i["settings"]["index"].get("max_result_window", PAGE_SIZE) for i in before.values()
        )
        self._points.append(point := PointInTime(point_id, min(PAGE_SIZE, *map(int, windows))))
        # Mappings only grow, so those from afterwards have every field of the point in time.
        indexes = request("GET", path)
        if _uuids(indexes) != _uuids(before):
            raise StartOverError(f"the indexes of {table} changed while they were being opened.")
        point.check_sequenced(self._client, indexes)
        return point, indexes

    def _keep_alive(self) -> None:
        with closing(SearchClient(self._address, _UPKEEP_TIMEOUT_SECONDS)) as client:
            while not self._closed.wait(TOUCH_SECONDS):
                for point in list(self._points):
                    with suppress(LoadError):  # the next read reports it
                        point.touch(client)


def _address(spec: ConnectionSpec) -> SearchAddress:
    url, place = spec.url, f"`connections.{spec.name}.url`"
    options = {name: values[-1] for name, values in url.normalized_query.items()}
    token, ca_file = options.pop("token", None), options.pop("ca_file", None)
    tls = url.drivername.endswith("+https")
    if options:
        raise ConfigError(f"{place} has no option {min(options)}. Use `token` or `ca_file`.")
    if not url.host:
        raise ConfigError(f"{place} has no host. Write it as {url.drivername}://host:9200.")
    if token and url.username:
        raise ConfigError(f"{place} has both a user and a `token`. Keep one.")
    if ca_file:
        ca_file = str(spec.folder / ca_file)
        if not (tls and (spec.folder / ca_file).is_file()):
            raise ConfigError(f"`ca_file` in {place} needs `+https`, and a file at {ca_file}.")
    authorization = None
    if token:
        # In a URL, the plus signs of Base64 read as spaces.
        secrets.remember(token := token.replace(" ", "+"))
        if not (token.isascii() and token.isprintable()):
            raise ConfigError(f"`token` in {place} is not an API key. Give its encoded form.")
        authorization = f"ApiKey {token}"
    elif url.username:
        secrets.remember(
            pair := b64encode(f"{url.username}:{url.password or ''}".encode()).decode()
        )
        authorization = f"Basic {pair}"
    prefix = quote(f"/{url.database or ''}".rstrip("/"))
    return SearchAddress(spec.name, url.host, url.port or 9200, prefix, tls, ca_file, authorization)


def _query(where: str | None) -> Json:
    if not where:
        return EVERYTHING
    if not where.lstrip().startswith("{"):
        return {"query_string": {"query": where}}
    try:
        query: Json = json_text.loads(where)
    except ValueError as error:
        raise ConfigError(
            f"`where` begins as JSON, but is not valid: {error}. Correct it."
        ) from None
    return query


def _uuids(indexes: Json) -> dict[str, str]:
    return {name: index["settings"]["index"]["uuid"] for name, index in indexes.items()}


def _is_nested(path: str, fields: Json) -> bool:
    return any(path[:position] in fields for position, letter in enumerate(path) if letter == ".")
