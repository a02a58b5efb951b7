"""Quote a source's values in messages, unless the table has masks or exclusions.

Every message takes a value from `shown`, and the text of a driver, a server, a parser or a user's
function from `their_words`. No value of such a table is quoted, since a bad row does not tell
which column a value belongs to.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from traceback import format_tb

from seg_assets.core.errors import LoadError, SegAssetsError

HIDDEN_VALUE = "[a hidden value]"
HIDDEN_WORDS = "[not shown, since the table has `mask` or `exclude_columns`]"

_LONGEST = 60

_hides: ContextVar[bool] = ContextVar("hides_values")
_open_blocks: list[bool] = []


def hides_values() -> bool:
    """A thread that was not told whose work it does hides them while any table does."""
    return _hides.get(any(_open_blocks))


@contextmanager
def hiding_values(hides: bool) -> Iterator[None]:
    """Say whether this thread's table hides its values. If so, no foreign exception gets out."""
    token = _hides.set(hides)
    _open_blocks.append(hides)
    try:
        yield
    except Exception as error:
        if not hides:
            raise
        safe = error if isinstance(error, SegAssetsError) else _unexpected(error)
        try:
            raise safe from None
        finally:
            safe.__context__ = None  # Dagster logs even what `from None` hides
    finally:
        _open_blocks.remove(hides)
        _hides.reset(token)


def shown(value: object) -> str:
    """A value as a message quotes it, cut short if it is long."""
    if hides_values():
        return HIDDEN_VALUE
    text = repr(value)
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}..."


def their_words(text: object, cause: str = "") -> str:
    """Text that others wrote, which may quote a value. `cause` is safe, such as an error's code."""
    return f"{cause} {HIDDEN_WORDS}".lstrip() if hides_values() else str(text)


def _unexpected(error: Exception) -> LoadError:
    frames = "".join(format_tb(error.__traceback__))
    return LoadError(f"unexpected {type(error).__name__} {HIDDEN_WORDS}, at:\n{frames}")
