import pytest

from seg_assets.pipeline.lake_tables import read_state
from seg_assets_tests.history.invariant import load

BY_GROUP = {"type": "predefined_set", "column": "grp", "values": [0, 1, 2]}


class Source:
    """A SQLite table `t` of six rows in three segments, in a project that keeps its history."""

    def __init__(self, sandbox, database):
        self.sandbox, self.database = sandbox, database
        database.execute(
            "pragma journal_mode = wal",
            "create table t (id integer primary key, grp integer, note text)",
        )
        database.insert("t", [(n, n % 3, f"{n:03}") for n in range(6)])
        self.define()

    def define(self, segmentation=BY_GROUP, **settings):
        self.sandbox.define(self.database, segmentation, **{"history": True} | settings)

    def load(self, *statements, **options):
        """Change the source, and run the table."""
        self.database.execute(*statements)
        return load(self.sandbox, **options)

    def file_of(self, key, name="t_history"):
        record = read_state(self.sandbox.project, name).by_key[key]
        return self.sandbox.folder / "lake" / name / record.data_file.path


@pytest.fixture
def source(sandbox, sqlite):
    return Source(sandbox, sqlite)


@pytest.fixture
def changed(source):
    """Loaded twice, so that its history has a closed row."""
    source.load()
    source.load("update t set note = 'second' where id = 1")
    return source
