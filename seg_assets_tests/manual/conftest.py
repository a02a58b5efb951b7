"""What the examples name: tables, an inbox, and a stand-in on loopback for each server."""

import json
import os
import sys
from contextlib import ExitStack, closing
from datetime import date, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl import Workbook

from seg_assets_tests.cassandra.node import Node, number
from seg_assets_tests.file_servers import s3_server, sftp_server
from seg_assets_tests.http.api import Answer, Api
from seg_assets_tests.kafka.cluster import Cluster
from seg_assets_tests.manual.pages import blocks
from seg_assets_tests.search.server import running
from seg_assets_tests.servers import HOST, PASSWORD, USER, NotInstalledError

YESTERDAY = date.today() - timedelta(days=1)
DAYS = [date(2026, 1, 15), YESTERDAY, YESTERDAY]
ORDERS = "order_id,day,postcode\n1,14/03/2024,00420\n2,15/03/2024,75001\n3,16/03/2024,?\n"
SECRETS = "FR_TOKEN DE_TOKEN FR_REFRESH DE_REFRESH SECRET KAFKA_PASSWORD"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, sqlite):
    """Each source has three rows."""
    sqlite.execute(
        "create table BKPF (CPUDT date)",
        "create table CDHDR (CHANGENR integer, UDATE text)",
        "create table CDPOS (CHANGENR integer)",
        "create table sales (sold_at datetime)",
        "create table KNA1 (KUNNR integer, STCD1 text, ZZ_NOTE text, Email text, Phone text)",
        "create table stores (id integer)",
        "create table orders (CPUDT date, day date, created_at datetime, "
        "country text, store_id integer, year integer)",
    )
    noon = f"{YESTERDAY} 12:00:00"
    sqlite.insert("BKPF", [[day] for day in DAYS])
    sqlite.insert("CDHDR", [(1, "20260115"), (2, "00000000")])
    sqlite.insert("CDPOS", [[1], [1], [2]])
    sqlite.insert("sales", [[noon]] * 3)
    sqlite.insert("KNA1", [(n, "tax", "note", f"{n}@example.com", "555") for n in range(3)])
    sqlite.insert("stores", [[1], [2]])
    rest = [("FR", 1, 2019), ("IT", 2, 2020), (None, 2, None)]
    sqlite.insert("orders", [(YESTERDAY, YESTERDAY, noon, *row) for row in rest])

    for name, text in {
        "inbox/orders_1.csv": ORDERS,
        "sql/enriched.sql": "select *, year(CPUDT) as year from BKPF",
        "loading.py": blocks("python")["functions#functions"],
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    os.utime(tmp_path / "inbox/orders_1.csv", (0, 0))  # so that no run waits for it to settle

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MASK_KEY", "0f" * 32)
    monkeypatch.delenv("SEG_ASSETS_CONFIG", raising=False)
    for name in ("ERP_URL", "SHOP_URL"):
        monkeypatch.setenv(name, sqlite.url)
    (tmp_path / "warehouse.db").touch()
    monkeypatch.setenv("WAREHOUSE_URL", f"sqlite:///{tmp_path}/warehouse.db")
    for name in SECRETS.split():
        monkeypatch.setenv(name, f"value-of-{name}")
    yield tmp_path
    sys.modules.pop("loading", None)


def _answer(asked):
    if asked.path == "/token":
        return {"access_token": "granted-for-an-hour", "expires_in": 3600}
    if asked.path == "/customers":
        names = ["fr", "de"] if asked.query["page"] == "1" else []
        return {"data": [{"customer": {"id": name}} for name in names]}
    if asked.parts[-1] == "stats" and "after" not in asked.query:
        return {"data": [{"n": 1}], "meta": {"next": "more"}}
    if asked.parts[-1] in ("stats", "campaigns"):
        return {"data": [{"n": 2}], "meta": {"next": None}}
    return Answer(status=404)


def _started(stack, server):
    try:
        return stack.enter_context(server)
    except NotInstalledError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))


@pytest.fixture(scope="package")
def s3(tmp_path_factory):
    with ExitStack() as stack:
        yield _started(stack, s3_server(tmp_path_factory.mktemp("s3")))


# Each of these gives the texts of an example that it stands in for, with their replacements.


def _with_folders(folder, name):
    (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
    return path


@pytest.fixture
def reports(folder):
    rows = "region,product,n\nEast,a,1\nEast,b,2\nEast Total,x,3\nWest,a,4\nAll,,7\n"
    _with_folders(folder, "reports/q1.csv").write_text(rows)
    os.utime(folder / "reports/q1.csv", (0, 0))
    return {}


@pytest.fixture
def typed_files(folder):
    rows = [{"n": n} for n in range(3)]
    events = _with_folders(folder, "exports/events/country=DE/year=2024/part-0.parquet")
    pq.write_table(pa.Table.from_pylist(rows), events)
    (folder / "orders.json").write_text(json.dumps({"data": {"items": rows}}))
    workbook = Workbook()
    workbook.active.title = "Plan"
    for cell in ("n", 0, 1, 5):
        workbook.active.append([cell])
    workbook.save(folder / "budget.xlsx")
    for path in (events, folder / "orders.json", folder / "budget.xlsx"):
        os.utime(path, (0, 0))
    return {}


@pytest.fixture
def api():
    with Api.running() as server:
        server.answer = _answer
        yield {"https://ads.example.com": server.url, "https://login.example.com": server.url}


@pytest.fixture
def lake_on_s3(s3, monkeypatch):
    for key in ("endpoint_url", "access_key_id", "secret_access_key"):
        monkeypatch.setenv(f"AWS_{key.upper()}", s3.connection[key])
    return {"s3://warehouse": s3.connection["url"]}


@pytest.fixture
def kafka():
    with closing(Cluster()) as cluster:
        cluster.create("clicks").send({"n": 1}, {"n": 2}, {"n": 3}, topic="clicks")
        yield {"kafka://one:9092,two:9092": cluster.url, "SASL_SSL": "PLAINTEXT"}


@pytest.fixture
def cassandra():
    with Node(columns={"id": "int"}, rows=[(number(n),) for n in range(3)]) as node:
        yield {
            "cassandra://reader:${PASSWORD}@node1:9042/shop": node.url,
            "table: orders": "table: t",
        }


@pytest.fixture
def opensearch():
    fields = {
        "created": "date",
        "status": "keyword",
        "user": {"properties": {"id": {"type": "long"}}},
    }
    event = {"created": f"{YESTERDAY}T12:00:00Z", "user": {"id": 7}}
    with ExitStack() as stack:
        server = _started(stack, running())
        server.create(fields, "events-1")
        server.put({s: event | {"status": s} for s in ("paid", "sent", "lost")}, "events-1")
        yield {"opensearch+https://loader:${SEARCH_PASSWORD}@search.example.com:9200": server.url}


@pytest.fixture
def sftp(tmp_path_factory):
    with ExitStack() as stack:
        server = _started(stack, sftp_server(tmp_path_factory.mktemp("sftp")))
        (server.root / "prices_1.csv").write_text(ORDERS)
        own = server.connection
        yield {
            "sftp://acme@files.example.com/outgoing": own["url"],
            "~/.ssh/partner": f"{own['private_key']}, known_hosts: {own['known_hosts']}",
        }


@pytest.fixture
def shops(postgres_server, monkeypatch):
    monkeypatch.setenv("SHOPS_PASSWORD", PASSWORD)
    with ExitStack() as stack:
        for name, rows in {"shop_paris": 2, "shop_lyon": 1}.items():
            postgres_server.admin.execute(f"create database {name}")
            stack.callback(postgres_server.drop_database, name)
            orders = f"create table orders as select generate_series(1, {rows}) as id"
            postgres_server.database(name).execute(orders)
        yield {"reader:": f"{USER}:", "db.example.com": f"{HOST}:{postgres_server.port}"}


@pytest.fixture
def dates_as_text(sqlite):
    sqlite.execute("drop table BKPF", "create table BKPF (CPUDT text)")
    sqlite.insert("BKPF", [["20260115"], ["20200101"], ["00000000"]])
    return {}


@pytest.fixture
def trips(folder):
    rows = "started_at,distance\n2026-01-02 10:00,11\n2026-02-02 10:00,12\n2026-03-02 10:00,13\n"
    (file := folder / "inbox/orders_1.csv").write_text(rows)
    os.utime(file, (0, 0))
    return {}
