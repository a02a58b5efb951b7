"""CSV as its standard has it, and what is refused."""

import json

import pytest

from seg_assets.sources.files.folders.base import BLOCK_BYTES
from seg_assets.sources.files.formats.csv_file import read_csv
from seg_assets.sources.files.options import MAX_RECORD_BYTES, BadFileError, ReadOptions
from seg_assets_tests.files.saved import FILES, lines, load, refusal, types_of
from seg_assets_tests.sources.test_public_data import sample

SPECTRUM = "comma_in_quotes empty escaped_quotes json newlines quotes_and_newlines simple utf8"


@pytest.mark.parametrize("name", SPECTRUM.split())
def test_csv_spectrum(sandbox, name):
    expected = json.loads(sample(f"csv-spectrum/{name}.json").read_bytes())
    data = sample(f"csv-spectrum/{name}.csv").read_bytes()

    table = load(sandbox, data, types=dict.fromkeys(expected[0], "text"))

    assert table.to_pylist() == expected


def test_weather(sandbox):
    data = sample("weather.csv").read_bytes()
    header, *rows = (line.split(",") for line in data.decode().splitlines())

    table = load(sandbox, data, lines(5_000))

    assert (table.num_rows, table.column_names) == (26_115, header)
    assert types_of(table)["time_hour"] == "timestamptz"
    for name in ("temp", "wind_dir", "wind_speed", "wind_gust", "pressure"):
        written = [row[header.index(name)] for row in rows]
        assert sorted(map(float, table[name].drop_null().to_pylist())) == sorted(
            float(value) for value in written if value != "NA"
        )


def test_a_quoted_line_break_at_the_end_of_a_block_keeps_both_bytes(sandbox):
    top = "id,note\n" + f"1,{'x' * 997}\n" * (BLOCK_BYTES // 1000 - 1) + '2,"'
    value = "y" * (BLOCK_BYTES - len(top) - 1) + "\r\nz"

    load(sandbox, f'{top}{value}"\n3,end\n')

    assert sandbox.rows()[-2:] == [(2, value), (3, "end")]


def test_an_empty_field_is_null_and_a_quoted_one_is_text(sandbox):
    table = load(sandbox, 'id,note\n1,\n2,""\n3,NULL\n4,5" nail\n')

    assert table["note"].to_pylist() == [None, "", "NULL", '5" nail']


@pytest.mark.parametrize("mode", [lines(2), FILES])
@pytest.mark.parametrize(
    ("data", "message"),
    [
        ('a,b\n1,"x\ny"\n\n2,y\n3,z\n4,x,y\n', "line 7: it has 3 fields, and the header has 2"),
        ("a,b\r1,2\r3\r5,6\r", "line 3: it has 1 field, and"),
        ('a,b\n1,x\n2,"y\n3,z\n', "line 3: the file ends inside a quoted value"),
        ('a,b\n1,"x\n2,"y"\n', "line 2: a quoted value has text after its closing quote"),
        ('a,"b\n1,x\n2,y\n', "line 1: the header is blank, or has a quote that is not closed"),
        ("a,_file\n1,2\n", "line 1: column _file is named as the column that we add is"),
        (b"a,b\n1,x\n2,y\n3,caf\xe9\n", "line 4: this is not utf-8 text"),
        ("a,b\n1,x\n".encode("utf-16-le"), "line 1: this is not utf-8 text"),
    ],
)
def test_a_bad_record_is_named_and_nothing_is_published(sandbox, data, message, mode):
    assert f"a.csv, {message}" in refusal(sandbox, data, mode)
    assert not (sandbox.folder / "lake/t/_delta_log").exists()


def test_an_unclosed_quote_is_refused_without_reading_on():
    served = []

    def endless():
        yield b'a,b\n1,x\n2,"y\n'
        while True:
            served.append(BLOCK_BYTES)
            yield b"3,z\n" * (BLOCK_BYTES // 4)

    with pytest.raises(BadFileError, match="line 3: a record is longer than 16 MB"):
        list(read_csv("a.csv", endless, ReadOptions(), tabs=False))
    assert sum(served) <= MAX_RECORD_BYTES + 2 * BLOCK_BYTES


def test_a_record_just_under_the_limit_is_read():
    value = "x\n" * (MAX_RECORD_BYTES // 2 - 8)
    data = f'a,b\n1,"{value}"\n2,y\n'.encode()
    blocks = (data[at : at + BLOCK_BYTES] for at in range(0, len(data), BLOCK_BYTES))

    chunks = read_csv("a.csv", lambda: blocks, ReadOptions(), tabs=False)

    assert [text for chunk in chunks for text in chunk.table["b"].to_pylist()] == [value, "y"]
