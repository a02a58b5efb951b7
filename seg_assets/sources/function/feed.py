"""Read a segment by calling a user's function, and convert what it returns to Arrow."""

import inspect
import sys
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, wait
from contextvars import copy_context
from dataclasses import replace
from typing import Any

import pyarrow as pa

from seg_assets.core.errors import ConfigError, LoadError, UnfitValueError
from seg_assets.core.quoting import their_words
from seg_assets.core.segment_info import SegmentInfo
from seg_assets.sources.arrow_types import unknown_type
from seg_assets.sources.batch import of_arrow
from seg_assets.sources.feed import FeedContext, Sink
from seg_assets.sources.function.settings import FunctionSource
from seg_assets.sources.function.user_code import Function, explained, resolve
from seg_assets.sql.convert import ARROW_ERRORS

_BATCH_ROWS = 131_072
_POLL_SECONDS = 0.1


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
        """Call the function in a thread, which a stopped run abandons: nothing can interrupt it."""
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
            threading.Thread(target=copy_context().run, args=[call], daemon=True).start()
            while not wait([done], _POLL_SECONDS).done:
                sink.pause(0)
        done.result()

    def close(self) -> None:
        pass

    def _tables(self, function: Function, segment: SegmentInfo) -> Iterator[pa.Table]:
        with explained(function, _null_segment_advice(segment)):
            result = function(segment, **self._arguments(function))
            several = isinstance(result, Iterator | list | tuple | pa.RecordBatchReader)
            items: Iterable[Any] = result if several else [result]
            if isinstance(result, pa.RecordBatchReader):
                yield self._loadable(pa.Table.from_batches([], result.schema))
            yield from map(self._loadable, map(_as_arrow, items))

    def _loadable(self, table: pa.Table) -> pa.Table:
        """Refuse a column whose type cannot be loaded, unless the rules drop its values anyway."""
        for at, field in enumerate(table.schema):
            if kind := unknown_type(field):
                if self.context.rules.reads(field.name):
                    raise _unloadable_type(field.name, kind)
                table = table.set_column(at, field.name, pa.nulls(len(table)))
        return table

    def _arguments(self, function: Function) -> dict[str, Any]:
        """The resources that the function takes after the segment, by name."""
        name = getattr(function, "__name__", "the function")
        parameters = list(inspect.signature(function).parameters.values())
        if not parameters or inspect.iscoroutinefunction(function):
            raise ConfigError(
                f"{name} has to be a plain function that takes the segment: def {name}(segment).",
                "source.function",
            )
        arguments = {
            p.name: self.context.resources[p.name]
            for p in parameters[1:]
            if p.name in self.context.resources
        }
        for parameter in parameters[1:]:
            optional = parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
            if (
                parameter.name not in arguments
                and parameter.default is parameter.empty
                and not optional
            ):
                raise ConfigError(
                    f"{name} takes `{parameter.name}`, and this run has no such resource. Run it "
                    "in Dagster with that resource, or give the argument a default.",
                    "source.function",
                )
        return arguments


def _null_segment_advice(segment: SegmentInfo) -> str:
    """Advice for a failure on the NULL segment, which a function for ranges seldom expects."""
    if segment.values != (None,):
        return ""
    return (
        f". This segment is for the rows whose {segment.column} is NULL: it has `values == "
        "(None,)` and no bounds. If there are none, return [] for it"
    )


def _as_arrow(result: Any) -> pa.Table:
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    try:
        if pandas and isinstance(result, pandas.DataFrame):
            # An index with a name holds data, as after `groupby`. One without only numbers rows.
            named = [name for name in result.index.names if name not in (None, *result.columns)]
            frame = result.reset_index(named) if named else result
            return pa.Table.from_pandas(frame, preserve_index=False)
        if polars and isinstance(result, polars.LazyFrame):
            result = result.collect()
        if polars and isinstance(result, polars.DataFrame):
            for name, kind in result.schema.items():
                if kind == polars.Object:  # Arrow would get each object's address in memory
                    raise _unloadable_type(name, "Object")
        if hasattr(result, "__arrow_c_stream__"):
            return pa.table(result)
    except (*ARROW_ERRORS, ValueError, OverflowError) as error:
        causes = their_words("; ".join(map(str, error.args)), type(error).__name__)
        raise UnfitValueError(
            f"the function's table has no exact types: {causes}. Give each column one name and "
            "one type."
        ) from None
    raise LoadError(
        f"the function gave {type(result).__name__}. Return or yield a pandas, Polars or Arrow "
        "table, and an empty list for no rows."
    )


def _unloadable_type(column: str, kind: str) -> LoadError:
    return LoadError(
        f"column {column} has the type {kind}, which cannot be loaded exactly. Have the function "
        "convert it to text, or leave it out."
    )
