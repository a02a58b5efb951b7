import socket
from urllib.parse import urlsplit

import pytest

from seg_assets.cli.main import commands, execute
from seg_assets_tests.servers import HOST, PASSWORD, Database


@pytest.mark.parametrize("command", commands.commands)
def test_every_command_takes_a_config_file(cli, command):
    ended = cli(command, "--help")

    assert ended.status == 0
    assert "-c, --config FILE" in ended.out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("rnu", "No such command"),
        ("run --fast", "No such option"),
        ("run tt", "Did you mean t?"),
        ("run --workers 0", "--workers"),
        ("run --param start", "is not NAME=VALUE"),
        ("run --param start=1", "there is no parameter start"),
        ("run --from yesterday", "is not a date"),
        ("run --to 2024-01-01 --from 2024-02-01", "Swap them"),
        ("plan -c absent.yaml", "there is no absent.yaml"),
        ("status tt", "there is no table tt"),
        ("verify tt", "there is no table tt"),
        ("clean tt", "there is no table tt"),
        ("export t t.xlsx", "cannot write a .xlsx file"),
        ("drop t", "say what to drop"),
    ],
)
def test_a_mistake_gives_status_2_and_one_object(cli, daily, line, message):
    ended = cli(*line.split(), "--json")

    assert ended.status == 2
    assert message in ended.err
    assert message in ended.json["error"]
    assert isinstance(ended.json["tables"], list)


def test_no_command_is_a_mistake(cli):
    ended = cli()

    assert (ended.status, ended.out) == (2, "")
    assert "Commands:" in ended.err


def test_a_mistake_in_the_file_names_its_line(cli, sandbox):
    sandbox.file.write_text("lake: lake\ntabels: {}\n")

    ended = cli("run")

    assert (ended.status, ended.out) == (2, "")
    assert ended.err.startswith("Error: segments.yaml:2: ")
    assert "Did you mean tables?" in ended.err


def test_the_file_comes_from_the_option_and_then_the_environment(cli, orders, sandbox, monkeypatch):
    sandbox.file.rename("other.yaml")
    monkeypatch.setenv("SEG_ASSETS_CONFIG", "other.yaml")
    assert cli("status").status == 0

    monkeypatch.setenv("SEG_ASSETS_CONFIG", "absent.yaml")
    assert cli("status").status == 2
    assert cli("status", "-c", "other.yaml").status == 0
    assert cli("-c", "other.yaml", "status").status == 0


def test_a_bug_shows_its_traceback_without_the_password(orders, monkeypatch, capsys):
    def fail(*_):
        raise RuntimeError(f"postgresql://loader:{PASSWORD}@{HOST}/erp")

    monkeypatch.setattr("seg_assets.commands.status.status_of", fail)

    assert execute(["status", "--json"]) == 1
    out, err = capsys.readouterr()
    assert "Traceback" in err
    assert PASSWORD not in out + err


@pytest.fixture
def closed_port():
    with socket.socket() as unheard:
        unheard.bind((HOST, 0))
        yield unheard.getsockname()[1]


@pytest.mark.parametrize("fault", ["none", "password", "database", "port", "scheme", "syntax"])
def test_no_output_and_no_file_holds_the_password(
    cli, postgres, sandbox, closed_port, monkeypatch, fault
):
    postgres.execute("create table t as select 1 as id")
    url, port = postgres.url, str(urlsplit(postgres.url).port)
    url = {
        "none": url,
        "password": url.replace(PASSWORD, f"{PASSWORD}-wrong"),
        "database": f"{url}_absent",
        "port": url.replace(f":{port}/", f":{closed_port}/"),
        "scheme": url.replace("postgresql", "postgrs"),
        "syntax": url.replace(f":{port}/", ":port/"),
    }[fault]
    monkeypatch.setenv("ERP_URL", url)
    sandbox.define(Database("postgres", "${ERP_URL}"), retries=0)

    ran, *others = [cli(command, "--json") for command in ("run", "plan", "status", "verify")]

    assert (ran.status == 0) == (fault == "none")
    assert not any(PASSWORD in ended.out + ended.err for ended in (ran, *others))
    files = [path for path in sandbox.folder.rglob("*") if path.is_file()]
    assert not any(PASSWORD.encode() in path.read_bytes() for path in files)


def test_a_broken_line_that_holds_a_password_is_not_echoed(cli, sandbox):
    sandbox.file.write_text(f"connections:\n  db: {{url: 'mysql://me:{PASSWORD}@{HOST}/erp}}\n")

    ended = cli("plan", "--json")

    assert ended.status == 2
    assert PASSWORD[-8:] not in ended.out + ended.err
