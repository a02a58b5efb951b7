"""A part of a list is never taken for all of it, and the end of a list is no failure."""

import re

import pytest

from seg_assets.core.errors import LoadError
from seg_assets_tests.http.api import Answer

ROWS = [{"id": n} for n in range(1, 4)]
LINES = [{"amount": 70}, {"amount": 49.5}, {"amount": 0.5}]


@pytest.mark.parametrize(
    ("response", "records", "said"),
    [
        ({"d": {"results": ROWS, "__next": "/b"}}, "d.results", 'next_link, path: "d.__next"'),
        ({"records": ROWS, "done": False}, "records", "`done` in the response"),
        ({"r": ROWS, "done": False, "nextRecordsUrl": "/b"}, "r", 'path: "nextRecordsUrl"'),
        ({"r": ROWS, "paging": {"next": {"after": "b"}}}, "r", 'cursor, path: "paging.next.after"'),
        ({"r": ROWS, "_links": {"next": {"href": "/b"}}}, "r", 'path: "_links.next.href"'),
        ({"r": ROWS, "response_metadata": {"next_cursor": "b"}}, "r", "type: cursor"),
        ({"r": ROWS, "offset": "itr1/rec2"}, "r", 'path: "offset"'),
        (
            {"a": {"nodes": ROWS, "pageInfo": {"hasNextPage": True, "endCursor": "b"}}},
            "a.nodes",
            'path: "a.pageInfo.endCursor", has_more: "a.pageInfo.hasNextPage"',
        ),
        ({"r": ROWS, "isLast": False}, "r", "type: page"),
        ({"r": ROWS, "total": 6}, "r", "6 rows, but 3 came"),
        ({"r": ROWS, "count": 3, "totalResults": "9"}, "r", "9 rows, but 3 came"),
        ({"r": ROWS, "@odata.count": 9}, "r", "9 rows"),
        ({"r": LINES, "total": 120, "limit": 3}, "r", "120 rows"),
        ({"r": ROWS, "meta": {"pagination": {"pageCount": 2}}}, "r", "2 pages, but 1 came"),
        (Answer(ROWS, headers={"X-Total-Count": "9"}), None, "header X-Total-Count"),
        (Answer(ROWS, headers={"X-WP-TotalPages": "2"}), None, "2 pages"),
        (Answer(ROWS, 206, {"Content-Range": "0-2/9"}), None, "9 rows"),
    ],
)
def test_a_first_page_is_not_taken_for_the_list(api, reader, response, records, said):
    api.in_turn(response)

    with pytest.raises(LoadError, match=re.escape(said)) as raised:
        reader({"records": records})
    assert "Add `pagination`: try {type: " in str(raised.value)
    assert len(reader({"records": records, "pagination": "none"})) == 3


@pytest.mark.parametrize(
    "response",
    [
        {"r": ROWS, "total": 3, "total_pages": 1, "done": True, "next": None},
        {"r": ROWS, "has_more": False, "next_cursor": "for later"},
        {"r": ROWS, "_links": {"next": {"href": None}}, "offset": "0"},
        {"r": ROWS, "id": 7, "total": 120, "done": False, "pages": 300},
        {"r": ROWS, "total": 120, "currency": "EUR"},
        {"r": LINES, "total": 120},
        {"r": ROWS, "paging": {"start": 0, "count": 10, "total": 3}},
        {"r": ROWS, "total": 99.5, "summary": {"count": 50}},
        {"r": [{"total": 50, "next": "b", "done": False}] * 3},
    ],
)
def test_a_field_that_only_has_such_a_name_is_no_alarm(api, reader, response):
    api.in_turn(response)

    assert len(reader({"records": "r"})) == 3


def pages(count, *, first=1, end=None, failing=(), says=lambda page: {}):
    """An API with `count` rows, three to a page, that answers `end` after them."""

    def answer(asked):
        query = asked.query
        page = int(query["page"]) - first if "page" in query else -(-int(query["offset"]) // 3)
        rows = [{"id": n} for n in range(count)[page * 3 : page * 3 + 3]]
        if page + 1 in failing or (end and not rows):
            return Answer({"message": "no"}, end or 404)
        return {"r": rows, **says(page)}

    return answer


@pytest.mark.parametrize(
    ("count", "says"), [(7, {"total": 7}), (2, {"total": 2}), (7, {"total_pages": 3})]
)
@pytest.mark.parametrize("end", [None, 404])
def test_pages_that_start_at_0_are_noticed(api, reader, count, says, end):
    api.answer = pages(count, first=0, end=end, says=lambda _: says)

    with pytest.raises(LoadError, match="404" if end and count < 3 else r"pagination\.start: 0"):
        reader({"records": "r", "pagination": "page"})
    assert len(reader({"records": "r", "pagination": {"type": "page", "start": 0}})) == count


@pytest.mark.parametrize(
    "says",
    [
        lambda page: {"total": 7 + page * 5},
        lambda page: {"total": 9 - page},
        lambda page: {"count": [3, 3, 1, 0][page]},
        lambda page: {"total": 7 if page < 3 else 0, "pages": 3},
    ],
)
def test_a_total_may_change_while_the_list_is_read(api, reader, says):
    api.answer = pages(7, says=says)

    assert len(reader({"records": "r", "pagination": "offset"})) == 7


def test_a_list_that_the_api_cuts_off_is_an_error_unless_its_total_is_an_estimate(api, reader):
    api.answer = pages(7, says=lambda page: {"total": 1_000 if page < 3 else 0})

    with pytest.raises(LoadError, match=r"1,000 rows, but 7 came.*check_total: false"):
        reader({"records": "r", "pagination": "page"})
    assert len(reader({"records": "r", "pagination": {"type": "page", "check_total": False}})) == 7


@pytest.mark.parametrize("kind", ["page", "offset"])
@pytest.mark.parametrize("end", [400, 404])
@pytest.mark.parametrize(
    ("count", "says"),
    [
        (7, lambda _: {}),
        (6, lambda _: {"total": 6}),
        (6, lambda _: {"total_pages": 2}),
        (6, lambda page: {"next": None if page else "b"}),
        (2, lambda _: {"per_page": 3}),
    ],
)
def test_a_refusal_after_the_last_page_is_the_end(api, reader, kind, end, count, says):
    api.answer = pages(count, end=end, says=says)

    assert len(reader({"records": "r", "pagination": kind})) == count


@pytest.mark.parametrize("says", [lambda _: {}, lambda _: {"count": 3}])
def test_a_refusal_after_a_full_page_is_the_end_only_by_a_setting(api, reader, says):
    api.answer = pages(6, end=400, says=says)

    with pytest.raises(LoadError, match=r"page 3 \(page=3\): .*end_status: 400"):
        reader({"records": "r", "pagination": "page"})
    assert len(reader({"records": "r", "pagination": {"type": "page", "end_status": 400}})) == 6


@pytest.mark.parametrize(
    ("failing", "says"),
    [
        ([1], lambda _: {}),
        ([2], lambda _: {}),
        ([2, 3, 4], lambda _: {"total": 9}),
        ([3, 4], lambda _: {"pages": 3}),
        ([3, 4], lambda _: {"has_more": True}),
        ([3, 4], lambda page: {"total": 6 + page * 3}),
    ],
)
def test_a_refusal_in_the_middle_is_a_failure_that_names_its_page(api, reader, failing, says):
    api.answer = pages(9, failing=failing, says=says)

    with pytest.raises(LoadError, match=rf"GET /rows: page {failing[0]} .* answered 404"):
        reader({"records": "r", "pagination": {"type": "page", "end_status": 404}})


def test_a_page_that_the_api_named_has_to_be_there(api, reader):
    api.in_turn({"r": ROWS, "next": "b"}, {"r": ROWS[:1], "next": "c"}, Answer(status=404))

    with pytest.raises(LoadError, match=r"page 3: .* answered 404"):
        reader({"records": "r", "pagination": {"type": "cursor", "path": "next"}})
