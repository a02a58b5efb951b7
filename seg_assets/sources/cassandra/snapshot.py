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
from seg_assets.sources.cassandra.client import CassandraAddress, CassandraClient, RowPage
from seg_assets.sources.cassandra.cql_types import decode_integer
from seg_assets.sources.cassandra.ring import RINGS
from seg_assets.sources.cassandra.scan import quote
from seg_assets.sources.cassandra.view import CassandraView
from seg_assets.sources.database.object_rows import ANY_DECIMAL, narrowest
from seg_assets.sources.database.settings import DatabaseSource
from seg_assets.sources.database.snapshot import ConnectionSpec, TypeHints

_CONSISTENCY_LEVELS = ("LOCAL_QUORUM", "QUORUM", "ALL", "LOCAL_ONE", "ONE")


class CassandraSnapshot:
    """A cluster, opened for a run. It is no true snapshot: each request sees current data."""

    def __init__(self, spec: ConnectionSpec) -> None:
        self.opened_at = datetime.now(UTC)
        self.pause: Callable[[float], None] = time.sleep
        self._keyspace = spec.url.database
        self._client = CassandraClient(_address(spec))
        self._files = ExitStack()

    def view(self, source: DatabaseSource, type_hints: TypeHints) -> View:
        CassandraView.refuse_settings(source, "where", "date_format", "null_values")
        client = self._client
        if (ring := RINGS.get(client.partitioner)) is None:
            raise ConfigError(
                f"the cluster uses {client.partitioner}, whose tokens are not numbers. Only "
                f"{' and '.join(RINGS)} can be read. Load it with a `function` source.",
                "source.connection",
            )
        with blaming("source.table"):
            table, partition_key, clustering = self._find_table(source.table or "")
            types = dict(client.describe(f"SELECT * FROM {table}"))
        with blaming("source.columns"):
            chosen = [match_name(name, list(types), "column") for name in source.columns]
        selected = tuple(dict.fromkeys(chosen or types))
        names, type_hints = type_hints.asked_of(selected), type_hints.by_source_name(selected)
        declared = type_hints.declared
        schema = pa.schema([(name, declared.get(name, types[name].arrow)) for name in names])
        view = CassandraView(
            client,
            self.pause,
            self._files,
            ring,
            table,
            partition_key,
            partition_key + clustering,
            types,
            schema,
            selected,
            hides_partition_key=not all(map(type_hints.rules.shows, partition_key)),
        )
        unsized = [n for n in names if n not in declared and types[n].arrow == ANY_DECIMAL]
        return _with_decimal_scales(view, unsized, type_hints)

    def interrupt(self) -> None:
        self._client.interrupt()

    def close(self) -> None:
        with self._files:
            self._client.close()

    def _find_table(self, table_name: str) -> tuple[str, tuple[str, ...], tuple[str, ...]]:
        """A table's name in CQL, its partition key and its clustering columns."""
        keyspace, _, name = table_name.rpartition(".")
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

        def of_kind(wanted: bytes) -> tuple[str, ...]:
            placed = sorted(
                (decode_integer(position), column.decode())
                for table, column, kind, position in columns
                if (table.decode(), kind) == (name, wanted)
            )
            return tuple(column for _, column in placed)

        return f"{quote(keyspace)}.{quote(name)}", of_kind(b"partition_key"), of_kind(b"clustering")

    def _rows(self, cql: str, *values: bytes) -> RowPage:
        return list(chain.from_iterable(self._client.pages(cql, values)))


def _with_decimal_scales(
    view: CassandraView, names: list[str], type_hints: TypeHints
) -> CassandraView:
    """Give each decimal or varint column the scale that its values need, or else make it text."""
    data_types, places = {}, {}
    for name in names:
        published = type_hints.published.get(name)
        if published is not None and pa.types.is_decimal(published):
            places[name] = published.scale
        if published == pa.string() and (type_hints.rows_stay or not type_hints.thorough):
            data_types[name] = published
        elif not type_hints.thorough and (name in places or view.types[name].name == "varint"):
            data_types[name] = published if name in places else ANY_DECIMAL
    if unknown := [name for name in names if name not in data_types]:
        # A first row, so that no column gets fewer places than it has in the lake.
        least = [tuple(Decimal(1).scaleb(-places.get(name, 0)) for name in unknown)]
        candidates = [[ANY_DECIMAL, pa.string()]] * len(unknown)
        narrowest_types = narrowest(chain([least], view.values(unknown)), unknown, candidates)
        data_types |= dict(zip(unknown, narrowest_types, strict=True))
    schema = pa.schema(
        [(field.name, data_types.get(field.name, field.type)) for field in view.schema]
    )
    return replace(view, schema=schema, assumed=len(unknown) < len(names))


def _address(spec: ConnectionSpec) -> CassandraAddress:
    url, place = spec.url, f"`connections.{spec.name}.url`"
    if not url.host:
        raise ConfigError(f"{place} has no host. Write it as cassandra://host:9042/keyspace.")
    options = {
        match_name(name, ("consistency", "tls", "ca_file"), f"option of {place} named"): values[-1]
        for name, values in url.normalized_query.items()
    }
    level = match_name(
        options.get("consistency", _CONSISTENCY_LEVELS[0]), _CONSISTENCY_LEVELS, "consistency level"
    )
    tls = match_name(options.get("tls", "false"), ("true", "false"), "value of `tls`") == "true"
    ca_file = options.get("ca_file")
    return CassandraAddress(
        name=spec.name,
        host=url.host,
        port=url.port or 9042,
        user=url.username,
        password=url.password or "",
        consistency=level,
        tls=tls or bool(ca_file),
        ca_file=ca_file and str(spec.folder / ca_file),
        max_parallel=spec.max_parallel,
        max_wait=spec.waits.longest,
    )
