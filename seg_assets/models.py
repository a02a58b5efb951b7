"""The settings of `segments.yaml` as Python classes. A mistake in one is a `ConfigError`."""

from typing import Any, ClassVar, Self

from pydantic import ValidationError, model_validator

from seg_assets.config import project, table
from seg_assets.config.error_messages import explain
from seg_assets.core.errors import ConfigError
from seg_assets.destinations import settings as destination
from seg_assets.modes import (
    accounts,
    attributes,
    auto,
    dates,
    files,
    lines,
    manual,
    ranges,
    value_list,
)
from seg_assets.sources import connection
from seg_assets.sources.database import settings as database
from seg_assets.sources.files import settings as file_settings
from seg_assets.sources.function import settings as function
from seg_assets.sources.http import settings as http
from seg_assets.sources.kafka import settings as kafka


class _Explained:
    _place: ClassVar[tuple[str, ...]] = ()

    def __init__(self, /, **settings: Any) -> None:
        name = next(c.__name__ for c in type(self).__mro__ if c.__module__ == __name__)
        try:
            super().__init__(**settings)
        except ValidationError as error:
            mistakes = explain(error, {name: settings}, (*self._place, name))
            raise ConfigError("\n".join(text for _, text in mistakes)) from None
        except ConfigError as error:
            place = "" if error.setting in str(error) else f"{error.setting}: "
            raise ConfigError(f"{place}{error}", error.setting) from None


class _Source(_Explained):
    _place: ClassVar[tuple[str, ...]] = ("tables", "source")


class _Mode(_Explained):
    _place: ClassVar[tuple[str, ...]] = ("tables", "segmentation")


class Project(_Explained, project.Project):
    """A whole `segments.yaml`. Its relative paths start at the current folder."""


class Connection(
    _Explained,
    connection.HttpConnection,
    connection.KafkaConnection,
    connection.S3Connection,
    connection.SftpConnection,
):
    """A connection of any kind. It takes the keys of one kind, and a project holds it as that."""

    _place: ClassVar[tuple[str, ...]] = ("connections",)

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        connection.check_keys(self)
        return self


class Table(_Explained, table.Table):
    _place: ClassVar[tuple[str, ...]] = ("tables",)


class Transform(_Explained, table.Transform):
    _place: ClassVar[tuple[str, ...]] = ("transforms",)


class Destination(_Explained, destination.Destination):
    _place: ClassVar[tuple[str, ...]] = ("tables", "destination")


class DatabaseSource(_Source, database.DatabaseSource): ...


class FileSource(_Source, file_settings.FileSource): ...


class FunctionSource(_Source, function.FunctionSource): ...


class HttpSource(_Source, http.HttpSource): ...


class KafkaSource(_Source, kafka.KafkaSource): ...


class Accounts(_Mode, accounts.Accounts): ...


class Auto(_Mode, auto.Auto): ...


class DwhAttributes(_Mode, attributes.DwhAttributes): ...


class Files(_Mode, files.Files): ...


class Lines(_Mode, lines.Lines): ...


class Manual(_Mode, manual.Manual): ...


class PredefinedSet(_Mode, value_list.PredefinedSet): ...


class Range(_Mode, ranges.Range): ...


class TimeFilter(_Mode, ranges.TimeFilter): ...


class WorkflowDates(_Mode, dates.WorkflowDates): ...
