"""Servers that are busy, slow, broken or down."""

import gzip
import socket
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from seg_assets.core.errors import LoadError, TransientError
from seg_assets.core.segment_info import Account
from seg_assets.sources.http import pacing, transport
from seg_assets_tests.http.api import Answer, Raw

ROW = [{"a": "b"}]
OK = b"HTTP/1.1 200 OK\r\n"


def raw(content):
    return Raw(lambda out: out.write(content))


@pytest.mark.parametrize(
    "failure",
    [
        Answer(status=429),
        Answer(status=500),
        Answer(status=503, headers={"Retry-After": "soon"}),
        raw(b""),
        raw(b"nonsense\r\n"),
        raw(OK + b"Content-Length: 99\r\n\r\n[]"),
        raw(OK + b"Transfer-Encoding: chunked\r\n\r\n2\r\n[]\r\n"),
        raw(OK + b'\r\n[{"a": "b"}, {"a'),
        Answer(gzip.compress(b'[{"a": "b"}]')[:15], headers={"Content-Encoding": "gzip"}),
        Answer(b""),
    ],
)
def test_a_passing_failure_is_tried_again_after_longer_and_longer_waits(api, reader, failure):
    api.in_turn(failure, failure, failure, ROW)

    assert reader() == ROW
    assert len(reader.waits) == 3
    assert all(0.5 * 2**n <= wait < 2**n for n, wait in enumerate(reader.waits))


def test_only_the_page_that_failed_is_asked_for_again(api, load):
    api.in_turn([{"n": 1}], Answer(status=429, headers={"Retry-After": "0"}), [{"n": 2}], [])

    load.of({"pagination": "page"}).run()

    assert load.rows() == [(1,), (2,)]
    assert [asked.query["page"] for asked in api.asked] == ["1", "2", "2", "3"]


@pytest.mark.parametrize(
    ("after", "waits"),
    [
        ("7", [7]),
        ("1.5", [1.5]),
        ("Mon, 02 Mar 2026 10:01:30 GMT", [90]),
        ("Mon, 02 Mar 2026 09:00:00 GMT", []),
    ],
)
def test_retry_after_is_honoured(api, reader, after, waits):
    headers = {"Retry-After": after, "Date": "Mon, 02 Mar 2026 10:00:00 GMT"}
    api.in_turn(Answer(status=429, headers=headers), ROW)

    assert (reader(), reader.waits) == (ROW, waits)


def test_a_403_is_a_rate_limit_only_with_retry_after(api, reader):
    api.in_turn(Answer(status=403, headers={"retry-after": "7"}), ROW, Answer(status=403))

    assert (reader(), reader.waits) == (ROW, [7])
    with pytest.raises(LoadError, match="Check the credentials"):
        reader()
    assert len(api.asked) == 3


def test_a_wait_of_hours_is_an_error(api, reader):
    api.in_turn(Answer(status=429, headers={"Retry-After": "86400"}))

    with pytest.raises(LoadError, match="wait of 86,400 s"):
        reader()
    assert not reader.waits


@pytest.mark.parametrize(("status", "requests"), [(503, 3), (404, 1), (400, 1), (401, 1)])
def test_a_run_tries_as_often_as_retries_allows(api, load, status, requests):
    api.in_turn(Answer({"message": "not today"}, status))

    message = load.of(retries=2).failure()

    assert f"GET /rows: {api.url} answered {status}" in message and "not today" in message
    assert len(api.asked) == requests


def test_a_silent_server_times_out(api, load):
    api.in_turn(api.silence())

    assert "timed out" in load.of(connection={"timeout": 0.05}, retries=1).failure()
    api.in_turn(api.silence(), ROW)
    assert load.of(connection={"timeout": 0.3}).run().rows == 1


def test_a_body_that_never_ends_times_out(api, reader):
    def drip(out):
        out.write(OK + b"\r\n[")
        while not api.stopping.wait(0.002):
            out.write(b" ")

    api.in_turn(Raw(drip))

    with (
        reader.open(connection={"timeout": 0.03}, retries=0) as feed,
        pytest.raises(LoadError, match="timed out"),
    ):
        reader.read(feed)


def test_a_response_is_limited_by_its_unpacked_size(api, reader, monkeypatch):
    monkeypatch.setattr(transport, "MAX_BYTES", 2**20)
    api.in_turn(Answer(gzip.compress(b" " * 2**21), headers={"Content-Encoding": "gzip"}))

    with pytest.raises(LoadError, match="over 1 MB"):
        reader()


def test_a_server_that_is_down_costs_the_waits_of_a_few_reads(reader):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        with reader.open(
            connection={"url": f"http://127.0.0.1:{unheard.getsockname()[1]}"}
        ) as feed:
            for n in range(100):
                with pytest.raises(LoadError, match=r"cannot connect.*refused") as caught:
                    reader.read(feed, account=Account(str(n)))
                assert not isinstance(caught.value, TransientError)

    assert len(reader.waits) == 9


def test_retries_come_back_with_the_server(api, reader):
    with reader.open() as feed:
        api.in_turn(Answer(status=503))
        for _ in range(5):
            with pytest.raises(LoadError):
                reader.read(feed)
        api.in_turn(ROW, Answer(status=503), ROW)

        assert reader.read(feed) + reader.read(feed) == ROW * 2


def test_a_server_that_hangs_is_not_waited_for_by_every_read(api, reader, monkeypatch):
    monkeypatch.setattr(pacing, "TIMEOUTS_TO_STOP_ASKING", 2)
    api.answer = lambda asked: ROW if asked.parts == ["good"] else api.silence()
    outcomes = []

    with reader.open({"endpoint": "/{account}"}, {"timeout": 0.2}, retries=0) as feed:
        for name in ["a", "a", "a", "good", "b", "c", "d"]:
            try:
                outcomes.append(reader.read(feed, account=Account(name)))
            except LoadError as error:
                outcomes.append("skipped" if "not sent" in str(error) else "waited")

    assert outcomes == ["waited", "waited", "skipped", ROW, "waited", "waited", "skipped"]


def test_threads_share_the_rate_limit(api, reader, monkeypatch):
    monkeypatch.setattr(pacing, "time", SimpleNamespace(monotonic=lambda: 100.0))
    api.in_turn(ROW)

    with reader.open({"rate_limit": "30/min"}, workers=4) as feed, ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: reader.read(feed), range(8)))

    assert sorted(reader.waits) == [2, 4, 6, 8, 10, 12, 14]
