"""JSON arrays, records under a key, and keys that are repeated or differ only in case."""

import json
from decimal import Decimal
from unittest.mock import patch

import pytest

from seg_assets.sources.files import pieces
from seg_assets.sources.files.formats import json_document
from seg_assets.sources.files.formats.json_document import read_json_document
from seg_assets.sources.files.formats.json_lines import read_json_lines
from seg_assets.sources.files.options import BadFileError, ReadOptions
from seg_assets_tests.files.saved import FILES, lines, load, refusal


def rows_of(text, block=1000, read=read_json_document, **options):
    """Each row with its line, when the text comes in blocks of this size."""
    data = text.encode()
    blocks = (data[at : at + block] for at in range(0, len(data), block))
    chunks = read("a.json", blocks, ReadOptions(**options))
    return [row for c in chunks for row in zip(c.lines, c.table.to_pylist(), strict=True)]


@pytest.mark.parametrize("mode", [FILES, lines(1)])
def test_an_array_needs_no_setting(sandbox, mode):
    text = '\ufeff\r\n[\r\n {"id": 1,\r\n "n": 12345678901234567.89}, {"id": 2}]\r\n'

    with patch.object(pieces, "BLOCK_BYTES", 16):  # as a file that is large enough to be cut
        load(sandbox, {"a.json": text, "empty.json": "[]"}, mode)

    assert sandbox.rows("id", "n") == [(1, Decimal("12345678901234567.89")), (2, None)]


@pytest.mark.parametrize("block", [1, 2, 3, 7, 1000])
def test_blocks_may_end_anywhere(block):
    text = (
        '{"total": 12345.5e-10, "x": {"y": [[1], -Infinity, "]"]},\n"data": {"items": [\n'
        '{"a": "é\\"\\ud83d\\ude00 and a long text", "b": -1.10E+3},\n\n{"a": true, "b": [1.0]}]},'
        '"end": 1}'
    )

    assert rows_of(text, block, records="data.items") == [
        (3, {"a": 'é"😀 and a long text', "b": "-1.10E+3"}),
        (5, {"a": "true", "b": "[1.0]"}),
    ]


@pytest.mark.parametrize(
    ("text", "records", "expected"),
    [
        ('{"a.b": [{"n": 1}]}', "a.b", ["1"]),
        ('[{"r": []}, {"r": [{"n": 1}]}]', "1.r", ["1"]),
        ('{"r": [{"n": 1}]}\n{"r": null}\n{"r": {"n": 2}}', "r", ["1", "2"]),
        ('{\n"n": 1\n}\n{\n"n": 2\n}', ".", ["1", "2"]),
    ],
)
def test_records_are_found_as_in_an_apis_response(text, records, expected):
    assert [row["n"] for _, row in rows_of(text, records=records)] == expected


def test_an_array_under_a_key_names_its_setting(sandbox):
    files = {"a.json": json.dumps({"count": 1, "data": [{"n": 1}]}, indent=1)}

    assert "or set `records` to the key" in refusal(sandbox, files)
    assert "The keys there are: 'count, data'" in refusal(sandbox, files, records="rows")
    assert load(sandbox, files, records="data").to_pylist() == [{"n": 1}]


def test_an_array_is_read_as_it_comes():
    blocks = iter([b"[", *[b'{"n": 1},' * 10] * 100, b"{}]"])

    with patch.object(json_document, "BLOCK_BYTES", 90):
        first = next(read_json_document("a.json", blocks, ReadOptions()))

    assert len(first.table) <= 11
    assert len(list(blocks)) > 95


def test_a_record_that_never_ends_is_refused():
    with (
        patch.object(json_document, "MAX_RECORD_BYTES", 100),
        pytest.raises(BadFileError, match="line 2: a record is longer than"),
    ):
        rows_of('[\n{"a": "' + "x" * 1000, block=10)


@pytest.mark.parametrize("rest", ["", ",", ',{"n"', ",]", "{}]", ",2]", ",[]]", "]]", ',{"n": x}]'])
def test_a_broken_array_is_refused_with_the_line(rest):
    with pytest.raises(BadFileError, match=r"a\.json, line 2: "):
        rows_of('[\n{"n": 1}' + rest)


@pytest.mark.parametrize(
    "bad", ['{"a":1,"a":2}', '{"a":1,"\\u0061":2}', '{"a":[{"b":{"a":1,"a":1}}]}']
)
def test_a_key_twice_is_refused_with_the_line(bad):
    for text, line in ((f"{bad}\n{bad}\n", 1), (f'{{"a":1}}\n{bad}\n', 2)):
        with pytest.raises(BadFileError, match=f"line {line}: an object has the key 'a' twice"):
            rows_of(text, read=read_json_lines)
    with pytest.raises(BadFileError, match="line 2: an object has the key 'a' twice"):
        rows_of(f"[\n{bad}]")


def test_the_key_of_the_records_may_not_come_twice():
    with pytest.raises(BadFileError, match="the key 'r' twice"):
        rows_of('{"r": [], "r": []}', records="r")


def test_keys_that_differ_in_case_need_a_name(sandbox):
    files = {"a.jsonl": '{"e":"x","E":1}\n', "b.jsonl": '{"E":2}\n', "c.json": '[{"E":3,"e":"y"}]'}

    assert '`rename_keys: {"E": "E_2"}`' in refusal(sandbox, files)
    load(sandbox, files, rename_keys={"E": "time"})

    assert sandbox.rows("time", "e") == [(1, "x"), (2, None), (3, "y")]


def test_a_bare_nan_is_null_in_any_column(sandbox):
    text = '{"n":NaN,"s":NaN,"x":[NaN],"f":1.5}\n{"n":1,"s":"NaN x","x":[1],"f":-Infinity}\n'

    load(sandbox, {"a.jsonl": text})

    assert sandbox.rows() == [(1, "NaN x", "[1]", float("-inf")), (None, None, "[null]", 1.5)]
