"""The quick way through JSON Lines gives what the general way gives, or leaves the lines to it."""

import json
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seg_assets.sources.files.formats import json_lines
from seg_assets.sources.files.formats.uniform_json import uniform_columns
from seg_assets.sources.files.options import BadFileError, ReadOptions

TEXTS = st.lists(st.sampled_from([*'":,\\ {}é\n\x1f\u2028😀a1', "NA", "null", "true"])).map("".join)
BARE = ["1", "-0", "1.50", "1E+400", "9" * 40, "null", "true", "false"]
ODD = ["01", "1.", "NaN", "[1]", '{"a":1}', '"\\ud800"', '"\\x"', '"\t"', "", '1,"b":2', "1}", " 1"]
ODD += ['1,"a":2', '1,"a" :2', '{"a":1,"a":2}']


@st.composite
def files(draw):
    keys = draw(st.lists(st.sampled_from(["a", "b", "A"]) | TEXTS, min_size=1, max_size=3))
    space, in_ascii = draw(st.sampled_from(["", " "])), draw(st.booleans())
    values = TEXTS.map(lambda text: json.dumps(text, ensure_ascii=in_ascii))
    values |= st.sampled_from(BARE * 8 + ODD)
    names = [json.dumps(key, ensure_ascii=in_ascii) for key in keys]
    lines = [
        "{" + f",{space}".join(f"{name}:{space}{draw(values)}" for name in names) + "}"
        for _ in range(draw(st.integers(1, 4)))
    ]
    ends = st.sampled_from(["\n"] * 9 + ["\r\n", "\r", "\n\n", " \n", "\n\ufeff", ""])
    return "".join(line + draw(ends) for line in lines).encode()


def read(data, options):
    try:
        return [
            (chunk.table.to_pydict(), list(chunk.lines), chunk.textual, chunk.spelling)
            for chunk in json_lines.read_json_lines("f", [data], options)
        ]
    except BadFileError as error:
        return str(error)


@given(files(), st.sampled_from([(), ("1", "true", "a")]))
def test_both_ways_agree(data, null_values):
    options = ReadOptions(null_values=null_values)
    with patch.object(json_lines, "uniform_columns", lambda _: None):
        expected = read(data, options)

    assert read(data, options) == expected


@pytest.mark.parametrize("separators", [(",", ":"), (", ", ": ")])
def test_usual_lines_take_the_quick_way(separators):
    texts = [": é,", '{"a":"b"}', "10:30", None, "\\"]
    lines = (json.dumps({"n": 1.5, "é": text}, separators=separators) + "\r\n" for text in texts)

    columns = uniform_columns("".join(lines).encode())

    assert {key: own.text.to_pylist() for key, own in columns.items()} == {
        "n": ["1.5"] * 5,
        "é": texts,
    }


def test_two_blank_keys_lose_no_value():
    assert "would be one column" in read(b'{"":1," ":2}\n', ReadOptions())
