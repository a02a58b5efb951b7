"""Import a user's function, and report what it raises."""

import inspect
import pkgutil
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from xxhash import xxh3_64_hexdigest

from seg_assets.core.errors import ConfigError, SegAssetsError, TransientError
from seg_assets.core.imports import allow_pandas
from seg_assets.core.quoting import hides_values, their_words

Function = Callable[..., Any]

_PACKAGE = Path(__file__).parents[2]


def resolve(function: str | Function, folder: Path) -> Function:
    """The function that `module:name` names, from Python's path or else the project's folder."""
    allow_pandas()
    if not isinstance(function, str):
        return function
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    try:
        imported = pkgutil.resolve_name(function)
    except Exception as error:
        raise ConfigError(
            f"cannot import {function}: {type(error).__name__}: {error}. Correct the name or the "
            "module, which has to be installed or beside the project's file.",
            "source.function",
        ) from None
    if not callable(imported):
        raise ConfigError(f"{function} is not a function. Name one.", "source.function")
    return imported  # type: ignore[no-any-return]


def code_version(function: Function) -> str | None:
    """A hash of the whole module that defines the function, if its file can be read."""
    with suppress(OSError, TypeError):
        return xxh3_64_hexdigest(Path(inspect.getfile(inspect.unwrap(function))).read_bytes())
    return None


@contextmanager
def explained(function: Function, advice: str = "") -> Iterator[None]:
    """Report an exception of the function, with its line, as a `TransientError`.

    Nothing tells a passing failure of the user's code from a lasting one, so all are retried.
    """
    try:
        yield
    except SegAssetsError as error:
        raiser = Path(traceback.extract_tb(error.__traceback__)[-1].filename)
        if hides_values() and not raiser.is_relative_to(_PACKAGE):
            raise type(error)(their_words(error, f"{raiser.name} raised an error")) from None
        raise
    except (Exception, SystemExit) as error:
        its_file = getattr(getattr(inspect.unwrap(function), "__code__", None), "co_filename", None)
        frames = traceback.extract_tb(error.__traceback__)
        last = next((frame for frame in reversed(frames) if frame.filename == its_file), frames[-1])
        raise TransientError(
            f"{Path(last.filename).name}:{last.lineno}: {last.name} raised "
            f"{type(error).__name__}: {their_words(error)}{advice}"
        ) from None
