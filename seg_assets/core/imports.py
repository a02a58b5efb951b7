"""Keep pandas out of a process of our own.

Arrow imports pandas on first use if it can, which takes longer than a small load.
`sys.modules["pandas"] = None` will not do: Arrow then fails on timestamps with a zone.
"""

import sys


class _NoPandas:
    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("this process runs without pandas", name=name)


def keep_pandas_out() -> None:
    """Make `import pandas` fail in this process, until `allow_pandas` is called."""
    sys.meta_path.insert(0, _NoPandas())


def allow_pandas() -> None:
    sys.meta_path[:] = [finder for finder in sys.meta_path if not isinstance(finder, _NoPandas)]
