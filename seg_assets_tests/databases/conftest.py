import pytest

import seg_assets
from seg_assets.commands.listing import listed
from seg_assets.commands.run import run
from seg_assets.pipeline.reports import TableRun


class Shop:
    """A project whose database `shop` is all of one real database."""

    def __init__(self, sandbox, database):
        self.sandbox, self.database = sandbox, database

    def define(self, top=None, url=None, **entry):
        connections = {"db": {"url": url or self.database.url}}
        databases = {"shop": {"connection": "db", **entry}}
        self.sandbox.write(**{"connections": connections, "databases": databases} | (top or {}))
        return self

    def create(self, *tables):
        for table in tables:
            self.database.execute(
                f"create table {table} (id integer primary key, n integer)",
                f"insert into {table} values (1, 10), (2, 20)",
            )
        return self

    @property
    def project(self):
        return self.sandbox.project

    def run(self, *names):
        events = run(listed(self.project, names, store=True), names)
        return {event.name: event for event in events if isinstance(event, TableRun)}

    def errors(self, *names):
        return {name: table.error for name, table in self.run(*names).items() if table.error}

    def rows(self, name):
        return seg_assets.read_table(name, self.sandbox.file).num_rows


@pytest.fixture
def shop(sandbox, sqlite):
    return Shop(sandbox, sqlite)


@pytest.fixture
def pg_shop(sandbox, postgres):
    return Shop(sandbox, postgres)


@pytest.fixture(params=["postgres", "mariadb", "sqlite", "generic"])
def any_shop(request, sandbox):
    """`generic` is PostgreSQL by a driver that we know only through SQLAlchemy."""
    database = request.getfixturevalue(request.param.replace("generic", "postgres"))
    shop = Shop(sandbox, database)
    url = database.url.replace("postgresql:", "postgresql+pg8000:")
    shop.url = url if request.param == "generic" else database.url
    return shop
