"""Against a mock: Elasticsearch's own endpoints, credentials, and answers that are not whole."""

import json
import ssl
import subprocess
import threading
from base64 import b64encode
from contextlib import closing
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest

from seg_assets.commands.verify import verify
from seg_assets.core.errors import LoadError
from seg_assets.schema.keyed_hash import hashed
from seg_assets.sources.database.connect import connection_spec, open_snapshot
from seg_assets.sources.database.snapshot import TypeHints
from seg_assets.sources.search import snapshot
from seg_assets_tests.database.scenes import until
from seg_assets_tests.servers import HOST, PASSWORD

INDEX = {
    "mappings": {"properties": {"n": {"type": "long"}}},
    "settings": {"index": {"uuid": "u", "max_result_window": "3"}},
}
# Two shards, which count alike. Elasticsearch adds a tiebreaker to each hit's `sort`.
HITS = [
    {"_index": "t", "_id": str(n), "_seq_no": n // 2, "_primary_term": 1}
    | {"_source": {"n": n}, "sort": [n // 2, n]}
    for n in range(7)
]
NO_HITS = {"hits": {"hits": []}}
NO_SEQUENCE = {
    "error": {"reason": "_seq_no cannot be queried when [index.disable_sequence_numbers] is [true]"}
}
EXPIRED = {"error": {"root_cause": [{"type": "search_context_missing_exception"}]}}


class Elasticsearch(ThreadingHTTPServer):
    def __init__(self):
        super().__init__((HOST, 0), Handler)
        self.url = f"elasticsearch://{HOST}:{self.server_port}"
        self.calls, self.authorizations = [], set()
        self.second_page = self.tls = None
        self.settings, self.sequenced = {}, True

    def get_request(self):
        sock, peer = super().get_request()
        return self.tls.wrap_socket(sock, server_side=True) if self.tls else sock, peer

    def answer(self, call, body):
        self.calls.append((call, body))
        if call == "GET /t":
            return 200, {
                "t": INDEX | {"settings": {"index": INDEX["settings"]["index"] | self.settings}}
            }
        if call == "POST /t/_pit?keep_alive=10m":
            return 200, {"id": "first"}
        if call == "DELETE /_pit":
            return 200, {"succeeded": True}
        if not self.sequenced and (
            '"_seq_no"' in json.dumps(body) or body.get("seq_no_primary_term")
        ):
            return 400, NO_SEQUENCE
        if "aggs" in body:
            return 200, {"aggregations": {"each": {"buckets": [{"doc_count": len(HITS)}]}}}
        if "search_after" in body and self.second_page:
            return self.second_page()
        hits = HITS
        if body.get("sort") == ["_shard_doc"]:
            hits = [hit | {"_seq_no": -2, "sort": hit["sort"][1:]} for hit in HITS]
        hits = [hit for hit in hits if hit["sort"] > body.get("search_after", [])]
        return 200, {"pit_id": "later", "hits": {"hits": hits[: body["size"]]}}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "{}")
        self.server.authorizations.add(self.headers.get("authorization"))
        status, answer = self.server.answer(f"{self.command} {self.path}", body)
        content = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("content-length", str(len(content)))
        self.send_header("location", "/elsewhere")
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_DELETE = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def mock():
    with Elasticsearch() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def opened(sandbox):
    connection, now = sandbox.project.connections["db"], datetime.now(UTC)
    return closing(
        open_snapshot(connection_spec("db", connection, sandbox.folder, ZoneInfo("UTC"), now, {}))
    )


def test_a_point_in_time_is_opened_paged_and_closed_by_its_latest_id(mock, sandbox):
    sandbox.define(mock).run()

    assert sandbox.rows("n") == [(n,) for n in range(7)]
    assert mock.calls[-1] == ("DELETE /_pit", {"id": "later"})


def test_an_idle_point_in_time_is_kept_alive(mock, sandbox, monkeypatch):
    monkeypatch.setattr(snapshot, "TOUCH_SECONDS", 0.01)
    with opened(sandbox.define(mock)) as held:
        held.view(sandbox.project.tables["t"].source, TypeHints())
        until(lambda: "pit" in mock.calls[-1][1])
        assert mock.calls[-1][1]["pit"]["keep_alive"] == "10m"


def test_an_interrupt_ends_the_wait_for_an_answer(mock, sandbox):
    over = threading.Event()
    with opened(sandbox.define(mock)) as held:
        view = held.view(sandbox.project.tables["t"].source, TypeHints())
        mock.second_page = lambda: (held.interrupt(), over.wait(60), (200, NO_HITS))[-1]
        with pytest.raises(LoadError, match="got no answer"):
            view.every_nth(view.sort_key(unique=True), None, 2)
        over.set()


@pytest.mark.parametrize(
    ("status", "answer", "words"),
    [
        (200, NO_HITS | {"timed_out": True}, "ran out of time"),
        (200, NO_HITS | {"_shards": {"total": 2, "successful": 1, "failed": 1}}, "some shards"),
        (200, NO_HITS | {"_shards": {"total": 2, "successful": 1, "failed": 0}}, "some shards"),
        (200, NO_HITS, "does not match the source's count"),
        (404, EXPIRED, "expired"),
        (429, {"error": {"reason": "too busy"}}, "too busy"),
        (307, {}, "no redirect is followed"),
    ],
)
def test_a_failure_never_looks_like_the_end(mock, sandbox, status, answer, words):
    mock.second_page = lambda: (status, answer)

    assert words in sandbox.define(mock, retries=0).attempt().error
    assert not (sandbox.folder / "lake" / "t" / "_delta_log").exists()
    assert not any("elsewhere" in call for call, _ in mock.calls)


@pytest.mark.parametrize(
    ("url", "header"),
    [
        (f"me:{PASSWORD}@{{}}", f"Basic {b64encode(f'me:{PASSWORD}'.encode()).decode()}"),
        ("{}?token=c2VjcmV0+a2V5==", "ApiKey c2VjcmV0+a2V5=="),
    ],
)
def test_credentials_are_sent_and_never_shown(mock, sandbox, url, header):
    mock.url = "elasticsearch://" + url.format(f"{HOST}:{mock.server_port}")
    mock.second_page = lambda: (400, {"error": f"you sent {header}"})

    error = sandbox.define(mock).attempt().error

    assert mock.authorizations == {header}
    assert f"you sent {header.split()[0]} ***" in error


def test_a_certificate_has_to_be_trusted_and_no_proxy_is_used(mock, sandbox, monkeypatch):
    monkeypatch.setenv("https_proxy", f"http://{HOST}:{mock.server_port}")
    monkeypatch.setenv("no_proxy", "")
    pem = sandbox.folder / "ca.pem"
    request = f"openssl req -x509 -nodes -subj /CN=test -addext subjectAltName=IP:{HOST}".split()
    subprocess.run([*request, "-keyout", pem, "-out", pem], check=True, capture_output=True)
    mock.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    mock.tls.load_cert_chain(pem)
    mock.url = mock.url.replace("://", "+https://")
    assert "not trusted" in sandbox.define(mock).attempt().error
    assert not mock.calls

    mock.url += "?ca_file=ca.pem"
    sandbox.define(mock).run()

    assert len(sandbox.rows()) == len(HITS)


def test_https_never_falls_back_to_plain_text(mock, sandbox):
    mock.url = f"elasticsearch+https://me:{PASSWORD}@{HOST}:{mock.server_port}"

    assert "SSL" in sandbox.define(mock, retries=0).attempt().error
    assert not mock.authorizations


@pytest.mark.parametrize(
    ("mode", "source", "words"),
    [
        (None, {"query": "select 1"}, "takes no `query`"),
        (None, {"join": {"table": "u", "condition": "1 = 1"}}, "takes no `join`"),
        (None, {"table": "_tasks"}, "not a name of an index"),
        (None, {"where": "{oops"}, "begins as JSON"),
        ({"type": "time_filter"}, {"where": "n > 1"}, "cannot be split by `time_filter`"),
        ({"type": "range", "column": "n", "lower": {"query": "select 1"}}, {}, "takes no SQL"),
    ],
)
def test_what_takes_sql_is_refused(mock, sandbox, mode, source, words):
    assert words in sandbox.define(mock, mode, source=source).attempt().error


@pytest.mark.parametrize(
    "settings", [{"mode": "time_series"}, {"disable_sequence_numbers": "true"}]
)
def test_an_index_without_sequence_numbers_loads_and_shows_changes(
    mock, sandbox, monkeypatch, settings
):
    mock.settings, mock.sequenced = settings, False
    sandbox.define(mock).run()
    assert sandbox.rows("n") == [(n,) for n in range(7)]

    monkeypatch.setitem(HITS[0], "_source", {"n": 7})
    sandbox.run()

    assert sandbox.rows("n") == [(n,) for n in range(1, 8)]
    assert verify(sandbox.project)[0].ok
    monkeypatch.setitem(HITS[0], "_source", {"n": 8})
    assert not verify(sandbox.project)[0].ok
    assert "`lines` cuts by sequence" in sandbox.define(mock, {"type": "lines"}).attempt().error


def test_a_time_series_index_with_sequence_numbers_is_not_read_again(mock, sandbox):
    mock.settings = {"mode": "time_series"}
    sandbox.define(mock).run()
    mock.calls.clear()

    sandbox.run()

    pages = [body for _, body in mock.calls if "sort" in body]
    assert pages and all(body.get("_source") is False for body in pages)


def test_column_rules_apply_and_no_other_column_shows_what_they_hide(mock, sandbox):
    sandbox.define(mock, {"type": "lines", "chunksize": 3}, exclude_columns=["_id"])
    assert "stores the ids" in sandbox.attempt().error

    rules = {"mask": {"number": "hash"}, "rename": {"n": "number"}, "top": {"mask_key": "k" * 16}}
    sandbox.define(mock, source={"columns": ["_id", "n"]}, **rules).run()

    numbers = hashed(pa.array(range(7)), "k" * 16).to_pylist()
    assert sandbox.rows("_id", "number") == [(str(n), text) for n, text in enumerate(numbers)]
    sandbox.define(mock, source={"columns": ["n", "_source"]}, **rules)
    assert "_source would show values of n" in sandbox.attempt().error
