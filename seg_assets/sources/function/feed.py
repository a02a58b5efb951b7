"""Call a function for a segment, and take the tables that it gives."""

import inspect
import sys
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, wait
from dataclasses import replace
from typing import Any

import pyarrow as pa

from seg_assets.core.errors import ConfigError, LoadError, UnfitValueError
from seg_assets.core.segment_info import SegmentInfo
from seg_assets.sources.arrow_types import unknown_type
from seg_assets.sources.batch import of_arrow
from seg_assets.sources.feed import FeedContext, Sink
from seg_assets.sources.function.settings import FunctionSource
from seg_assets.sources.function.user_code import Function, explained, resolve
from seg_assets.sql.convert import ARROW_ERRORS

_BATCH_ROWS = 131_072
_SECONDS_BETWEEN_LOOKS = 0.1


class FunctionFeed:
    """The feed of a user's function, which is called once for each segment."""

    spare = 0

    def __init__(self, source: FunctionSource, context: FeedContext) -> None:
        self.function = source.function
        self.portable = source.processes
        # Resources stay in the process where Dagster made them.
        self.context = replace(context, resources={}) if source.processes else context
        self._arguments(resolve(self.function, context.folder))  # refuses a bad signature early

    def read(self, segment: SegmentInfo, sink: Sink) -> None:
        """Nothing can interrupt a function, so a run that is stopped leaves it behind."""
        function, done = resolve(self.function, self.context.folder), Future[None]()

        def call() -> None:
            try:
                for table in self._tables(function, segment):
                    for start in range(0, len(table) or 1, _BATCH_ROWS):
                        sink.emit(of_arrow(table.slice(start, _BATCH_ROWS)))
                done.set_result(None)
            except BaseException as error:
                done.set_exception(error)

        with self.context.slot(sink.pause):
            threading.Thread(target=call, daemon=True).start()
            while not wait([done], _SECONDS_BETWEEN_LOOKS).done:
                sink.pause(0)
        done.result()

    def close(self) -> None:
        pass

    def _tables(self, function: Function, segment: SegmentInfo) -> Iterator[pa.Table]:
        with explained(function, _reminder(segment)):
            given = function(segment, **self._arguments(function))
            several = isinstance(given, Iterator | list | tuple | pa.RecordBatchReader)
            items: Iterable[Any] = given if several else [given]
            if isinstance(given, pa.RecordBatchReader):
                _check_types(given.schema)
                yield given.schema.empty_table()
            for table in map(_as_arrow, items):
                _check_types(table.schema)
                yield table

    def _arguments(self, function: Function) -> dict[str, Any]:
        name = getattr(function, "__name__", "the function")
        parameters = list(inspect.signature(function).parameters.values())
        if not parameters or inspect.iscoroutinefunction(function):
            raise ConfigError(
                f"{name} has to be a plain function that takes the segment: def {name}(segment).",
                "source.function",
            )
        given = {
            p.name: self.context.resources[p.name]
            for p in parameters[1:]
            if p.name in self.context.resources
        }
        for parameter in parameters[1:]:
            optional = parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
            if (
                parameter.name not in given
                and parameter.default is parameter.empty
                and not optional
            ):
                raise ConfigError(
                    f"{name} takes `{parameter.name}`, and this run has no such resource. Run it "
                    "in Dagster with that resource, or give the argument a default.",
                    "source.function",
                )
        return given


def _reminder(segment: SegmentInfo) -> str:
    """A function for ranges seldom expects a segment with no bounds."""
    if segment.values != (None,):
        return ""
    return (
        f". This segment is for the rows whose {segment.column} is NULL: it has `values == "
        "(None,)` and no bounds. If there are none, return [] for it"
    )


def _as_arrow(given: Any) -> pa.Table:
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    try:
        if pandas and isinstance(given, pandas.DataFrame):
            # An index with a name holds data, as after `groupby`. One without only numbers rows.
            named = [name for name in given.index.names if name not in (None, *given.columns)]
            frame = given.reset_index(named) if named else given
            return pa.Table.from_pandas(frame, preserve_index=False)
        if polars and isinstance(given, polars.LazyFrame):
            given = given.collect()
        if polars and isinstance(given, polars.DataFrame):
            for name, kind in given.schema.items():
                if kind == polars.Object:  # Arrow would get each object's address in memory
                    raise _refusal(name, "Object")
        if hasattr(given, "__arrow_c_stream__"):
            return pa.table(given)
    except (*ARROW_ERRORS, ValueError, OverflowError) as error:
        causes = "; ".join(map(str, error.args))
        raise UnfitValueError(
            f"the function's table has no exact types: {causes}. Give each column one name and "
            "one type."
        ) from None
    raise LoadError(
        f"the function gave {type(given).__name__}. Return or yield a pandas, Polars or Arrow "
        "table, and an empty list for no rows."
    )


def _check_types(schema: pa.Schema) -> None:
    for field in schema:
        if kind := unknown_type(field):
            raise _refusal(field.name, kind)


def _refusal(column: str, kind: str) -> LoadError:
    return LoadError(
        f"column {column} has the type {kind}, which cannot be loaded exactly. Have the function "
        "convert it to text, or leave it out."
    )
