"""Open the cluster that a URL names, and find a table's columns and types in its schema."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal
from itertools import chain

import pyarrow as pa

from seg_assets.core.errors import ConfigError, blaming, match_name
from seg_assets.core.protocols import View
from seg_assets.sources.cassandra.cells import integer
from seg_assets.sources.cassandra.client import Address, Client, Page
from seg_assets.sources.cassandra.ring import RINGS
from seg_assets.sources.cassandra.scan import quote
from seg_assets.sources.cassandra.view import CassandraView
from seg_assets.sources.database.object_rows import ANY_DECIMAL, narrowest
from seg_assets.sources.database.settings import DatabaseSource
from seg_assets.sources.database.snapshot import ConnectionSpec, TypeHints

_LEVELS = ("LOCAL_QUORUM", "QUORUM", "ALL", "LOCAL_ONE", "ONE")


class CassandraSnapshot:
    """In name only: each request sees the table as it is then."""

    def __init__(self, opening: ConnectionSpec) -> None:
        self.opened_at = datetime.now(UTC)
        self.pause: Callable[[float], None] = time.sleep
        self._keyspace = opening.url.database
        self._client = Client(_address(opening))
        self._files = ExitStack()

    def view(self, source: DatabaseSource, typing: TypeHints) -> View:
        CassandraView.refuse_settings(source, "where", "date_format", "null_values")
        client = self._client
        if (ring := RINGS.get(client.partitioner)) is None:
            raise ConfigError(
                f"the cluster uses {client.partitioner}, whose tokens are not numbers. Only "
                f"{' and '.join(RINGS)} can be read. Load it with a `function` source.",
                "source.connection",
            )
        with blaming("source.table"):
            table, partition_key = self._find(source.table or "")
            types = dict(client.describe(f"SELECT * FROM {table}"))
        with blaming("source.columns"):
            chosen = [match_name(name, list(types), "column") for name in source.columns]
        names = list(dict.fromkeys(chosen or types))
        with blaming("types"):
            declared = {match_name(n, names, "column"): t for n, t in typing.declared.items()}
        schema = pa.schema([(name, declared.get(name, types[name].arrow)) for name in names])
        view = CassandraView(
            client, self.pause, self._files, ring, table, partition_key, types, schema
        )
        unsized = [n for n in names if n not in declared and types[n].arrow == ANY_DECIMAL]
        return _sized(view, unsized, typing)

    def interrupt(self) -> None:
        self._client.interrupt()

    def close(self) -> None:
        with self._files:
            self._client.close()

    def _find(self, given: str) -> tuple[str, tuple[str, ...]]:
        """A table's name in CQL, and its partition key."""
        keyspace, _, name = given.rpartition(".")
        if not (keyspace := keyspace or self._keyspace or ""):
            raise ConfigError(
                f"{name} has no keyspace. Write keyspace.{name}, or end the `url` with /keyspace."
            )
        keyspaces = self._rows("SELECT keyspace_name FROM system_schema.keyspaces")
        keyspace = match_name(keyspace, [row[0].decode() for row in keyspaces], "keyspace")
        columns = self._rows(
            "SELECT table_name, column_name, kind, position FROM system_schema.columns "
            "WHERE keyspace_name = ?",
            keyspace.encode(),
        )
        name = match_name(name, sorted({row[0].decode() for row in columns}), "table")
        key = sorted(
            (integer(position), column.decode())
            for table, column, kind, position in columns
            if (table.decode(), kind) == (name, b"partition_key")
        )
        return f"{quote(keyspace)}.{quote(name)}", tuple(column for _, column in key)

    def _rows(self, cql: str, *values: bytes) -> Page:
        return list(chain.from_iterable(self._client.pages(cql, values)))


def _sized(view: CassandraView, names: list[str], typing: TypeHints) -> CassandraView:
    """A decimal or a varint gets the places that its values need, or else is text."""
    kinds, places = {}, {}
    for name in names:
        known = typing.published.get(name)
        if known is not None and pa.types.is_decimal(known):
            places[name] = known.scale
        if known == pa.string() and (typing.rows_stay or not typing.thorough):
            kinds[name] = known
        elif not typing.thorough and (name in places or view.types[name].name == "varint"):
            kinds[name] = known if name in places else ANY_DECIMAL
    if unknown := [name for name in names if name not in kinds]:
        # A first row, so that no column gets fewer places than it has in the lake.
        least = [tuple(Decimal(1).scaleb(-places.get(name, 0)) for name in unknown)]
        candidates = [[ANY_DECIMAL, pa.string()]] * len(unknown)
        found = narrowest(chain([least], view.values(unknown)), unknown, candidates)
        kinds |= dict(zip(unknown, found, strict=True))
    schema = pa.schema([(field.name, kinds.get(field.name, field.type)) for field in view.schema])
    return replace(view, schema=schema, assumed=len(unknown) < len(names))


def _address(opening: ConnectionSpec) -> Address:
    url, place = opening.url, f"`connections.{opening.name}.url`"
    if not url.host:
        raise ConfigError(f"{place} has no host. Write it as cassandra://host:9042/keyspace.")
    options = {
        match_name(name, ("consistency", "tls", "ca_file"), f"option of {place} named"): values[-1]
        for name, values in url.normalized_query.items()
    }
    level = match_name(options.get("consistency", _LEVELS[0]), _LEVELS, "consistency level")
    tls = match_name(options.get("tls", "false"), ("true", "false"), "value of `tls`") == "true"
    ca_file = options.get("ca_file")
    return Address(
        name=opening.name,
        host=url.host,
        port=url.port or 9042,
        user=url.username,
        password=url.password or "",
        consistency=level,
        tls=tls or bool(ca_file),
        ca_file=ca_file and str(opening.folder / ca_file),
        max_parallel=opening.max_parallel,
        max_wait=opening.waits.longest,
    )
