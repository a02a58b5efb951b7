"""A connection that fails says why, and never shows its password."""

import socket

import pytest

from seg_assets_tests.servers import PASSWORD
from seg_assets_tests.sources.conftest import Address


def error_of(sandbox, url):
    return sandbox.define(Address(url), retries=0).attempt().error


@pytest.mark.parametrize("engine", ["postgres", "mariadb", "pg8000"])
def test_a_refused_login_names_the_connection(request, sandbox, engine):
    url = request.getfixturevalue(engine).url
    for wrong in (url.replace(PASSWORD, f"{PASSWORD}x"), f"{url}_gone", f"{url}?colour=red"):
        error = error_of(sandbox, wrong)
        assert "connections.db.url" in error
        assert PASSWORD not in error


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://u:{secret}@{closed}/d",
        "mysql://u:{secret}@{closed}/d",
        "postgresql+pg8000://u:{secret}@{closed}/d",
        "postgresql://{closed}/d?password={secret}",
        "postgresql://u:a@{secret}@{closed}/d",
        "postgresql://u:{secret}/d",
        "jdbc:postgresql://u:{secret}@{closed}/d",
        "nosuch://u:{secret}@{closed}/d",
        "host=127.0.0.1 password={secret}",
    ],
)
def test_no_error_shows_the_password(sandbox, url):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        closed = f"127.0.0.1:{unheard.getsockname()[1]}"
        error = error_of(sandbox, url.format(secret="hunter2-secret", closed=closed))
    assert "db" in error
    assert "hunter2" not in error


def test_a_sqlite_path_starts_at_the_project_and_is_never_created(sandbox):
    assert str(sandbox.folder / "gone.db") in error_of(sandbox, "sqlite:///gone.db")
    assert not (sandbox.folder / "gone.db").exists()
    (sandbox.folder / "text.db").write_text("not a database, " * 20)
    assert "connections.db.url" in error_of(sandbox, "sqlite:///text.db")


def test_a_variable_is_read_when_it_is_used(sqlite, sandbox, monkeypatch):
    sqlite.execute("create table t as select 1 as id")
    assert "SOURCE_URL is not set" in error_of(sandbox, "${SOURCE_URL}")
    monkeypatch.setenv("SOURCE_URL", sqlite.url)
    assert sandbox.run().rows == 1
