"""A project and its tables, as models. `load_project` makes them from YAML."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from io import BytesIO, TextIOWrapper
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self
from zoneinfo import ZoneInfo

from pydantic import (
    Field,
    PrivateAttr,
    StringConstraints,
    ValidationInfo,
    field_validator,
    model_validator,
)

from seg_assets.config.compatibility import check_connection, check_table
from seg_assets.config.environment import Environment
from seg_assets.config.project_files import ProjectFiles
from seg_assets.config.table import History, Table, Transform
from seg_assets.config.yaml_reader import Lines, line_of
from seg_assets.core.errors import ConfigError, did_you_mean
from seg_assets.core.secrets import remember_named
from seg_assets.core.settings import Scalar, Section, expand
from seg_assets.core.table_kinds import HISTORIES, TRANSFORMS, TableKind
from seg_assets.modes.accounts import Accounts
from seg_assets.modes.attributes import DwhAttributes
from seg_assets.modes.auto import Auto
from seg_assets.modes.bounds import Parameter
from seg_assets.modes.files import Files
from seg_assets.modes.ranges import Range
from seg_assets.query_analysis.settings import MAX_SQL_CHARACTERS
from seg_assets.sources.connection import (
    AnyConnection,
    Connection,
    DatabaseConnection,
    PlainConnection,
)

if TYPE_CHECKING:
    from seg_assets.query_analysis.query import TransformQuery

Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]{0,99}$")]

_MAX_SQL_BYTES = 5 * MAX_SQL_CHARACTERS  # a character takes up to four


class Project(Section):
    """A whole `segments.yaml`: the lake, the connections, the tables and the transforms."""

    lake: str = Field(default="lake", min_length=1)
    timezone: ZoneInfo = ZoneInfo("UTC")
    spread: int = Field(default=1, ge=1, le=100)
    parameters: Mapping[str, Scalar] = {}
    connections: Mapping[str, AnyConnection] = {}
    tables: Mapping[Name, Table] = {}
    transforms: Mapping[Name, Transform] = {}

    _file: Path | None = PrivateAttr(default=None)
    _lines: Lines = PrivateAttr(default_factory=dict)
    _environment: Environment = PrivateAttr(default_factory=Environment)
    _files: ProjectFiles = PrivateAttr(default_factory=ProjectFiles)
    _queries: "dict[str, TransformQuery]" = PrivateAttr(default_factory=dict)

    @cached_property
    def names(self) -> Mapping[str, Table | Transform | History]:
        """The tables, the transforms and their histories, by name: all that the lake publishes."""
        return {**self.tables, **self.transforms, **self.histories}

    @cached_property
    def histories(self) -> Mapping[str, History]:
        """The history of each table and transform that has `history`, by its own name."""
        written: dict[str, Table | Transform] = {**self.tables, **self.transforms}
        return {
            history: History(name, settings.retention_days)
            for name, settings in written.items()
            if (history := self.history_of(name))
        }

    def history_of(self, name: str) -> str | None:
        """The name of the history of a table or transform, if it has one."""
        settings = self.tables.get(name) or self.transforms.get(name)
        return f"{name}_history" if settings and settings.history else None

    @property
    def folder(self) -> Path:
        """The folder at which relative paths start."""
        return self._file.resolve().parent if self._file else Path.cwd()

    @property
    def file(self) -> Path | None:
        return self._file

    @property
    def files(self) -> ProjectFiles:
        """The YAML and SQL files as they were read."""
        return self._files

    @property
    def environment(self) -> Mapping[str, str]:
        """The variables for `${NAME}`: the process's, over those of the project's `.env` file."""
        return self._environment

    @property
    def lake_uri(self) -> str:
        lake = expand(self.lake, self.environment)
        return lake.rstrip("/") if "://" in lake else str(self.folder / Path(lake).expanduser())

    def model_post_init(self, context: Any, /) -> None:
        """The context, if there is one, is the project's file, lines, environment and files."""
        remember_named(self.parameters)
        if context:
            self._file, self._lines, self._environment, self._files = context

    def query(self, name: str) -> "TransformQuery":
        """A transform's parsed SQL, which is read once."""
        if name not in self._queries:
            from seg_assets.query_analysis.query import read_query  # late: it loads two parsers

            try:
                self._queries[name] = read_query(self._sql(self.transforms[name]), self.names)
            except ConfigError as error:
                raise ConfigError(f"{name}: {error}", f"transforms.{name}.sql") from None
        return self._queries[name]

    def _sql(self, transform: Transform) -> str:
        if transform.path is None:
            return transform.sql or ""
        file = self.folder / Path(transform.path).expanduser()
        try:
            content = self._files.read(file, _MAX_SQL_BYTES)
            with TextIOWrapper(BytesIO(content), encoding="utf-8-sig") as stream:
                sql = stream.read(MAX_SQL_CHARACTERS + 1)
        except OSError as error:
            raise ConfigError(f"cannot read {file}: {error.strerror}. Correct the path.") from None
        except UnicodeError:
            raise ConfigError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
        if len(sql) > MAX_SQL_CHARACTERS:
            raise ConfigError(f"{file} has over {MAX_SQL_CHARACTERS:,} characters. Split it.")
        return sql

    def place(self, table: str, setting: str = "") -> str:
        """The file and line of a table's setting, to start a message with."""
        block = table
        if table in self.histories:
            block, setting = self.histories[table].table, "history"
        line = line_of(self._lines, (self._section(block), block, *setting.split(".")))
        return f"{self._file}:{line}: {table}" if self._file else table

    def _section(self, name: str) -> str:
        return "transforms" if name in self.transforms else "tables"

    def upstream(self, name: str) -> tuple[str, ...]:
        """The project's tables that this one reads, or takes its values from."""
        if name in self.transforms:
            return self.query(name).inputs
        if name in self.histories:
            return (self.histories[name].table,)
        table = self.tables[name]
        blocks = [b for b in (table.segmentation, table.perimeter) if isinstance(b, DwhAttributes)]
        # A table that names itself means its namesake in the source.
        return tuple({b.object for b in blocks if b.object in self.names} - {name})

    def kind(self, name: str) -> TableKind:
        if name in self.histories:
            return HISTORIES
        return TRANSFORMS if name in self.transforms else self.tables[name].kind

    def connection(self, name: str) -> Connection:
        """A table's connection, or an empty one if it has none."""
        return self.connections.get(self.tables[name].source.connection or "") or PlainConnection()

    def destination(self, name: str) -> tuple[str, str]:
        """The connection and the target table of a table or transform that has a destination."""
        destination = self.names[name].destination
        assert destination
        return destination.connection, destination.table or name

    def max_parallel(self, name: str) -> int | None:
        return self.connection(name).max_parallel

    def is_watched(self, name: str) -> bool:
        """Whether a table gets new segments by itself, so that a sensor looks for them."""
        table = self.tables[name]
        gains_members = (
            isinstance(mode := table.segmentation, DwhAttributes | Files) and mode.active
        )
        return gains_members or table.kind.is_watched or bool(self.connection(name).accounts)

    def bounds(self) -> set[str]:
        """The names of the parameters that tables take their bounds from."""
        modes = [table.segmentation for table in self.tables.values()]
        ends = [
            end for mode in modes if isinstance(mode, Range) for end in (mode.lower, mode.upper)
        ]
        return {end.parameter for end in ends if isinstance(end, Parameter)}

    def select(self, names: Sequence[str] = ()) -> list[str]:
        """These tables, or all, each after the ones it depends on."""
        known = self.names
        for name in names:
            if name not in known:
                raise ConfigError(f"there is no table {name}. {did_you_mean(name, known)}")
        order = TopologicalSorter({name: self.upstream(name) for name in known})
        return [name for name in order.static_order() if not names or name in names]

    @field_validator("tables")
    @classmethod
    def _choose_for_accounts(cls, tables: Mapping[str, Table], info: ValidationInfo) -> Any:
        """Replace `auto` by `accounts` for each table whose connection has accounts."""

        def chosen(table: Table) -> Table:
            connection = info.data.get("connections", {}).get(table.source.connection)
            fits = "accounts" in table.source.modes and isinstance(table.segmentation, Auto)
            if not (fits and connection and connection.accounts):
                return table
            mode = Accounts(active=table.segmentation.active)
            return table.model_copy(update={"segmentation": mode})

        return {name: chosen(table) for name, table in tables.items()}

    @model_validator(mode="after")
    def _check_references(self) -> Self:
        table_of_asset: dict[str, str] = {}
        if both := sorted(self.tables.keys() & self.transforms.keys()):
            raise ConfigError(f"{both[0]} names a table too. Rename one.", f"transforms.{both[0]}")
        for name in (*self.tables, *self.transforms):
            for asset in (name, f"{name}_segments"):
                if (other := table_of_asset.setdefault(asset.lower(), name)) != name:
                    raise ConfigError(
                        f"tables {other} and {name} both need the name {asset}. Rename one.",
                        f"{self._section(name)}.{name}",
                    )
        for name, history in self.histories.items():
            if owner := table_of_asset.get(name.lower()):
                raise ConfigError(
                    f"the history of {history.table} needs the name {name}, which the table "
                    f"{owner} has. Rename one of the two tables.",
                    f"{self._section(history.table)}.{history.table}.history",
                )
        for name, table in self.tables.items():
            connection = table.source.connection
            if connection is not None and connection not in self.connections:
                raise ConfigError(
                    f"there is no connection {connection}. "
                    + did_you_mean(connection, self.connections),
                    f"tables.{name}.source.connection",
                )
            check_table(name, table, self.connections.get(connection or ""))
        self._check_destinations()
        try:
            self.select()
        except CycleError as cycle:
            names = cycle.args[1]
            if first := next((name for name in names if name in self.transforms), None):
                raise ConfigError(
                    f"these read each other: {' -> '.join(names)}. Take one out of the circle.",
                    f"transforms.{first}.sql",
                ) from None
            raise ConfigError(
                f"these tables take their values from each other: {' -> '.join(names)}. "
                "Point one `object` at a table of the source.",
                f"tables.{next(name for name in names if name in self.tables)}",
            ) from None
        return self

    def _check_destinations(self) -> None:
        users = {
            (settings.source.connection, table.casefold()): f"the source of {name}"
            for name, settings in self.tables.items()
            if (table := getattr(settings.source, "table", None))
        }
        for name in (name for name, settings in self.names.items() if settings.destination):
            (connection, table), at = self.destination(name), f"{self._section(name)}.{name}"
            if connection not in self.connections:
                raise ConfigError(
                    f"there is no connection {connection}. "
                    + did_you_mean(connection, self.connections),
                    f"{at}.destination.connection",
                )
            user = f"the destination of {name}"
            check_connection(connection, self.connections[connection], [DatabaseConnection], user)
            if (other := users.setdefault((connection, table.casefold()), user)) != user:
                raise ConfigError(
                    f"{table} in {connection} is {other}, and a merge would replace its rows. Name "
                    "another `table`.",
                    f"{at}.destination",
                )
