"""Finding the records in a response, and every page of them."""

import gzip
from decimal import Decimal

import pytest

from seg_assets.core.errors import ConfigError, LoadError
from seg_assets_tests.http.api import Answer

ROWS = [{"id": n} for n in range(7)]
IDS = [(n,) for n in range(7)]


def at(start):
    """Three rows, and where the next ones start."""
    start = int(start)
    return ROWS[start : start + 3], start + 3 if start + 3 < len(ROWS) else None


def by_cursor(asked):
    rows, after = at(asked.query.get("after", "+/=0").removeprefix("+/="))
    return {"data": rows, "meta": {"next": f"+/={after}"} if after else {}}


def by_last_id(asked):
    rows, after = at(int(asked.query.get("starting_after", -1)) + 1)
    return {"data": rows, "has_more": bool(after)}


def by_cursor_in_body(asked):
    assert asked.json["variables"]["size"] == 3
    rows, after = at(asked.json["variables"].get("after", 0))
    return {"data": rows, "info": {"end": after or 99, "more": bool(after)}}


def by_link(asked):
    rows, after = at(asked.query.get("at", 0))
    link = after and f"http://{asked.headers['Host']}/rows?size=3&at={after}"
    return {"data": rows, "@odata.nextLink": link}


def by_header(asked):
    rows, after = at(asked.query.get("at", 0))
    links = '</rows?a=1,2>; rel="first"' + (f', <?size=3&at={after}>; rel="next"' if after else "")
    return Answer({"data": rows}, headers={"Link": links})


def by_page(asked):
    return {"data": at((int(asked.query["page"]) - 1) * 3)[0]}


def by_page_from_zero(asked):
    rows, after = at(int(asked.query["p"]) * 3)
    return {"data": rows, "next": after} if rows else Answer(status=404)


def by_offset(asked):
    return {"data": at(asked.query["offset"])[0]}


LAST_ID = {"type": "cursor", "path": "data.-1.id", "param": "starting_after"}
IN_BODY = {"type": "cursor", "path": "info.end", "param": "variables.after", "in_body": True}


@pytest.mark.parametrize(
    ("answer", "pagination", "requests"),
    [
        (by_cursor, {"type": "cursor", "path": "meta.next", "param": "after"}, 3),
        (by_last_id, LAST_ID | {"has_more": "has_more"}, 3),
        (by_last_id, LAST_ID, 4),
        (by_cursor_in_body, IN_BODY | {"has_more": "info.more"}, 3),
        (by_link, {"type": "next_link", "path": "@odata.nextLink"}, 3),
        (by_header, "next_link", 3),
        (by_header, None, 3),
        (by_page, "page", 4),
        (by_page_from_zero, {"type": "page", "param": "p", "start": 0, "has_more": "next"}, 3),
        (by_offset, "offset", 4),
    ],
)
def test_every_page_is_read_once_on_one_connection(api, load, answer, pagination, requests):
    api.answer = answer
    body = {"variables": {"size": 3}} if answer is by_cursor_in_body else None
    source = {"endpoint": "/rows?size=3", "records": "data", "pagination": pagination, "body": body}

    load.of(source, {"params": {"key": "k-123"}}).run()

    assert load.rows("id") == IDS
    assert len(api.asked) == requests
    assert all(a.query["size"] == "3" and a.target.count("key=k-123") == 1 for a in api.asked)
    assert len({asked.client_port for asked in api.asked}) == 1


CURSOR = {"type": "cursor", "path": "next"}


@pytest.mark.parametrize(
    ("answer", "pagination", "message"),
    [
        (lambda a: {"data": ROWS, "at": a.target}, "page", "page 2 repeats"),
        (lambda a: {"data": ROWS}, "offset", "page 2 repeats"),
        (lambda a: {"data": ROWS, "next": "same"}, CURSOR, "page 2 leads back"),
        (lambda a: {"data": ROWS, "next": a.target}, CURSOR, "page 11 repeats"),
        (lambda a: Answer({"data": ROWS}, 200, {"Link": "</rows>; rel=next"}), None, "leads back"),
        (lambda a: {"data": [], "next": a.target}, CURSOR | {"max_pages": 5}, "over 5 pages"),
        (lambda a: {"data": ROWS, "more": True}, CURSOR | {"has_more": "more"}, "not say where"),
        (lambda a: {"data": ROWS}, {"type": "page", "has_more": "more"}, "no `more`"),
        (lambda a: {"data": ROWS, "Next": "b"}, CURSOR, "keys there are: data, Next"),
        (lambda a: {"data": ROWS, "next": "b"}, CURSOR | {"path": "meta.next"}, "no `meta.next`"),
        (lambda a: {"data": ROWS, "meta": {"next_cursor": "b"}}, None, "Add `pagination`"),
        (lambda a: {"data": ROWS, "links": {"next": "b"}}, CURSOR, "`links.next` in the response"),
        (lambda a: {"data": ROWS, "has_more": True}, None, "Add `pagination`"),
    ],
)
def test_pages_that_loop_or_would_be_missed_are_an_error(api, reader, answer, pagination, message):
    api.answer = answer

    with pytest.raises(LoadError, match=message):
        reader({"records": "data", "pagination": pagination})


def test_a_cursor_goes_on_past_an_empty_page_and_ends_where_it_stands_still(api, reader):
    api.in_turn({"data": [], "next": "a"}, {"data": ROWS, "next": "b"}, {"data": [], "next": "b"})

    assert len(reader({"records": "data", "pagination": CURSOR})) == 7


@pytest.mark.parametrize(
    ("response", "records", "message"),
    [
        ({"items": ROWS, "count": 7}, "data", "no `data` in the response. .* items, count"),
        ({"data": {"items": []}}, "data.rows", "keys there are: items"),
        ({"items": ROWS}, None, "not a list. The keys there are: items"),
        (ROWS, "data", "There is a list"),
        ({"data": 7}, "data", "one value"),
        ({"data": [1, 2]}, "data", "not a JSON object"),
        ({"data": None, "errors": [{"message": "too costly"}]}, "data", "too costly"),
        ({"data": [], "error": "expired"}, "data", "expired"),
        (Answer(b"<html>Sign in</html>"), "data", "Sign in.*not JSON"),
        (Answer(b'[{"a": {"b": 1, "b": 2}}]'), None, "the key `b` twice"),
        (Answer(b'{"data": [{"a": 1}], "data": []}'), "data", "the key `data` twice"),
        (Answer(b"[" * 100_000), None, "nested too deeply"),
    ],
)
def test_a_response_with_no_records_is_never_an_empty_table(
    api, reader, response, records, message
):
    api.in_turn(response)

    with pytest.raises(LoadError, match=message):
        reader({"records": records})


@pytest.mark.parametrize(
    ("response", "records", "rows"),
    [
        ({"data": []}, "data", 0),
        ({"data": None, "errors": []}, "data", 0),
        (Answer(status=204), "data", 0),
        ({"id": 1, "next": 2}, ".", 1),
        ({"a": {"b": {"id": 1}}}, "a.b", 1),
        ({"errors": ROWS}, "errors", 7),
        (Answer(b'\xef\xbb\xbf [{"a": 1}]\n'), None, 1),
        (Answer(gzip.compress(b'[{"a": 1}]'), headers={"Content-Encoding": "gzip"}), None, 1),
    ],
)
def test_other_shapes_of_response(api, reader, response, records, rows):
    api.in_turn(response)

    assert len(reader({"records": records})) == rows


def test_numbers_are_exact_and_nested_values_are_whole(api, load):
    nested = '{"tags":["é",null],"price":0.10,"big":123456789012345678901234567890}'
    row = f'{{"id":9007199254740993,"amount":1234567890123456.78,"zip":"007","more":{nested}}}'
    api.in_turn(Answer(f"[{row}]".encode()))

    load.of().run()

    assert load.rows() == [(9007199254740993, Decimal("1234567890123456.78"), "007", nested)]


def test_a_page_that_fails_leaves_the_table_as_it_was(api, load):
    api.answer = by_page
    load.of({"records": "data", "pagination": "page"}).run()
    api.in_turn({"data": [{"id": 70}]}, Answer(status=500))

    assert "500" in load.failure()
    assert load.rows("id") == IDS


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"pagination": {"type": "curser"}}, "Did you mean cursor"),
        ({"pagination": {"path": "next"}}, "`type` is missing. Add one of cursor"),
        ({"pagination": {"type": "page", "parm": "p"}}, "Did you mean param"),
        ({"pagination": {"type": "page", "in_body": True}}, "needs a `body`"),
        ({"rate_limit": "0/s"}, "such as 10/s"),
        ({"rate_limit": 10}, "such as 10/s"),
        ({"method": "get", "body": {}}, "no `body`"),
        ({"method": "DELETE"}, "'GET' or 'POST'"),
    ],
)
def test_wrong_settings_are_explained(load, source, message):
    with pytest.raises(ConfigError, match=message):
        _ = load.of(source).project


def test_a_table_is_replaced_by_what_the_api_has_now(api, load):
    api.in_turn(ROWS, [{"id": 1, "new": True}])
    load.of().run()
    load.run()

    assert load.rows("id", "new") == [(1, True)]
