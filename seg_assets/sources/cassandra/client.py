"""The client of a Cassandra cluster. It binds values as bytes, and reads rows in pages."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from ssl import create_default_context
from threading import Event
from typing import Any, ClassVar

import cassandra
from cassandra.auth import PlainTextAuthProvider
from cassandra.cluster import EXEC_PROFILE_DEFAULT, Cluster, ExecutionProfile, NoHostAvailable
from cassandra.connection import ConnectionException
from cassandra.policies import DCAwareRoundRobinPolicy
from cassandra.protocol import ErrorMessage, ProtocolHandler, ResultMessage, read_int
from cassandra.query import BoundStatement, tuple_factory

from seg_assets.core.errors import ConfigError, LoadError, RejectedError, TransientError
from seg_assets.net.slots import Slots
from seg_assets.sources.cassandra.cql_types import CqlType

RowPage = list[Sequence[Any]]

_CONNECT_SECONDS, _PAGE_SECONDS, _POLL_SECONDS = 10, 60, 0.2
_FIRST_ROWS, _MOST_ROWS, _PAGE_BYTES = 16, 5_000, 4 * 2**20
_REFUSALS = (cassandra.RequestValidationException, cassandra.ReadFailure)
_FAILURES = (cassandra.DriverException, ErrorMessage, NoHostAvailable, ConnectionException)


@dataclass(frozen=True)
class CassandraAddress:
    """Where a cluster is and how to read from it, as plain data for a worker."""

    name: str
    host: str
    port: int
    user: str | None
    password: str = field(repr=False)
    consistency: str
    tls: bool
    ca_file: str | None
    max_parallel: int | None
    max_wait: float


# The driver makes a message class its default, unless the name starts with an underscore.
class _RawResult(ResultMessage):  # type: ignore[misc]
    """A result whose cells stay bytes, for `CqlType` to decode."""

    def recv_results_rows(self, f: Any, _: int, user_types: Any, known: Any, *__: Any) -> None:
        self.recv_results_metadata(f, user_types)
        columns = self.column_metadata or known
        self.column_names = [column[2] for column in columns]
        self.column_types = [column[3] for column in columns]
        self.parsed_rows = [self.recv_row(f, len(columns)) for _ in range(read_int(f))]


class _RawHandler(ProtocolHandler):  # type: ignore[misc]
    message_types_by_opcode: ClassVar = {
        **ProtocolHandler.message_types_by_opcode,
        _RawResult.opcode: _RawResult,
    }


class CassandraClient:
    """A session with a cluster, which turns the driver's errors into messages for users."""

    def __init__(self, address: CassandraAddress) -> None:
        self.address = address
        self._prepared: dict[str, Any] = {}
        self._interrupted = Event()
        profile = ExecutionProfile(
            DCAwareRoundRobinPolicy(),
            consistency_level=cassandra.ConsistencyLevel.name_to_value[address.consistency],
            request_timeout=_PAGE_SECONDS,
            row_factory=tuple_factory,
        )
        login = PlainTextAuthProvider(address.user, address.password) if address.user else None
        try:
            tls = create_default_context(cafile=address.ca_file) if address.tls else None
        except OSError as error:
            raise ConfigError(f"cannot use {address.ca_file}: {error}. Check `ca_file`.") from None
        with self._explained():
            self._cluster = Cluster(
                [address.host],
                address.port,
                auth_provider=login,
                ssl_context=tls,
                ssl_options={"server_hostname": address.host} if tls else None,
                execution_profiles={EXEC_PROFILE_DEFAULT: profile},
                protocol_version=4,
                connect_timeout=_CONNECT_SECONDS,
                control_connection_timeout=_CONNECT_SECONDS,
                schema_metadata_enabled=False,
                monitor_reporting_enabled=False,
            )
            self._session = self._cluster.connect()  # which shuts the cluster down if it fails
        self._session.client_protocol_handler = _RawHandler

    @property
    def partitioner(self) -> str:
        return str(self._cluster.metadata.partitioner).rpartition(".")[2]

    def slot(self, pause: Callable[[float], None] = time.sleep) -> AbstractContextManager[None]:
        """Wait until fewer than `max_parallel` reads are under way on this machine."""
        address = self.address
        slots = Slots(
            address.name,
            address.max_parallel,
            f"{address.host}:{address.port}",
            patience=address.max_wait,
        )
        return slots.taken(pause)

    def describe(self, cql: str) -> list[tuple[str, CqlType]]:
        """The columns that a statement gives, by the schema as it is now."""
        self._prepared.pop(cql, None)
        return [(c[2], CqlType.of(c[3])) for c in self._prepare(cql).result_metadata]

    def pages(self, cql: str, values: Sequence[bytes] = ()) -> Iterator[RowPage]:
        """Yield a statement's rows. Each page is one short request, so no long read times out."""
        statement, paging_state = BoundStatement(self._prepare(cql), fetch_size=_FIRST_ROWS), None
        statement.values = list(values)
        while True:
            result = self._execute(statement, paging_state)
            # A page may be empty and not the last.
            if rows := result.current_rows:
                yield rows
                size = sum(len(cell) for row in rows for cell in row if cell) + 1
                fitting = max(1, _PAGE_BYTES * len(rows) // size)
                statement.fetch_size = min(statement.fetch_size * 8, _MOST_ROWS, fitting)
            if (paging_state := result.paging_state) is None:
                return

    def interrupt(self) -> None:
        self._interrupted.set()

    def close(self) -> None:
        self._cluster.shutdown()

    def _prepare(self, cql: str) -> Any:
        if (prepared := self._prepared.get(cql)) is None:
            with self._explained():
                prepared = self._prepared[cql] = self._session.prepare(cql)
        return prepared

    def _execute(self, statement: Any, paging_state: bytes | None) -> Any:
        done = Event()
        with self._explained():
            future = self._session.execute_async(statement, paging_state=paging_state)
            future.add_callbacks(lambda _: done.set(), lambda _: done.set())
            while not self._interrupted.is_set():
                if done.wait(_POLL_SECONDS):
                    return future.result()
        raise LoadError(f"the read on connection {self.address.name} was stopped.")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        address = self.address
        place = f"connection {address.name} ({address.host}:{address.port})"
        try:
            yield
        except _REFUSALS as error:
            raise RejectedError(f"{place} refused the read: {error}") from None
        except _FAILURES as error:
            causes = list(error.errors.values()) if isinstance(error, NoHostAvailable) else []
            cause = causes[0] if causes else error
            if isinstance(cause, cassandra.AuthenticationFailed):
                raise LoadError(
                    f"{place} refused the login: {cause}. Check the user and password in its `url`."
                ) from None
            raise TransientError(
                f"{place} failed: {str(cause) or type(cause).__name__}. Check its `url`, and that "
                f"enough nodes are up for {address.consistency}."
            ) from None
