"""A table whose function the test supplies."""

import sys
import types
from dataclasses import dataclass, field

import pyarrow as pa
import pytest

from seg_assets_tests.projects import Sandbox


@dataclass
class Feed:
    sandbox: Sandbox
    module: types.ModuleType
    calls: list = field(default_factory=list)

    def define(self, read, segmentation=None, *, accounts=None, source=None, top=None, **settings):
        def noting(segment):
            self.calls.append(segment)
            given = read(segment)
            return pa.table(given) if isinstance(given, dict) else given

        self.module.read = noting
        source, top = {"function": "feed_under_test:read", **(source or {})}, dict(top or {})
        if callable(accounts):
            self.module.accounts, accounts = accounts, {"function": "feed_under_test:accounts"}
        if accounts:
            source["connection"], top["connections"] = "c", {"c": {"accounts": accounts}}
        table = {"source": source, "retries": 0, "segmentation": segmentation, **settings}
        return self.sandbox.write(tables={"t": table}, **top)

    def asked(self, what=lambda segment: segment.account.name):
        """What was read since the last time."""
        calls, self.calls[:] = list(self.calls), []
        return sorted(map(what, calls))


@pytest.fixture
def feed(sandbox, monkeypatch):
    module = types.ModuleType("feed_under_test")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    monkeypatch.setattr("seg_assets.core.retrying.back_off", lambda attempt: 0)
    return Feed(sandbox, module)
