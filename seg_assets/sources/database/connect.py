"""Open a connection's snapshot, on the engine that its URL names."""

from collections.abc import Callable, Mapping
from datetime import datetime
from pathlib import Path
from pkgutil import resolve_name
from zoneinfo import ZoneInfo

from seg_assets.core.errors import ConfigError
from seg_assets.core.settings import expand
from seg_assets.sources.connection import Connection
from seg_assets.sources.database.engines import engine_for
from seg_assets.sources.database.session import Session
from seg_assets.sources.database.snapshot import ConnectionSpec, Snapshot
from seg_assets.sql.urls import url_of


def connection_spec(
    name: str,
    connection: Connection,
    folder: Path,
    zone: ZoneInfo,
    now: datetime,
    environment: Mapping[str, str],
) -> ConnectionSpec:
    url = url_of(name, expand(connection.url, environment))
    return ConnectionSpec(name, url, connection.max_parallel, folder, zone, now, connection.waits)


def open_snapshot(spec: ConnectionSpec) -> Snapshot:
    """Open a snapshot. An engine's modules are imported only when it is used."""
    engine = engine_for(spec.url.drivername)
    try:
        opener: Callable[[ConnectionSpec], Snapshot] = resolve_name(
            f"seg_assets.sources.{engine.snapshot}"
        )
        return opener(spec)
    except ModuleNotFoundError as error:
        if engine.extra is None:
            raise
        raise ConfigError(
            f"connection {spec.name} needs a driver ({error.name}): "
            f"pip install 'seg-assets[{engine.extra}]'"
        ) from None


def open_session(spec: ConnectionSpec) -> Session:
    """Open a snapshot that takes SQL, or refuse the connection."""
    if isinstance(snapshot := open_snapshot(spec), Session):
        return snapshot
    snapshot.close()
    raise ConfigError(f"connection {spec.name} takes no SQL. Name one that does.")
