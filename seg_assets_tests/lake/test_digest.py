"""The digest depends on every value, and on nothing else."""

from datetime import date
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seg_assets.lake.digest import digest
from seg_assets.lake.router import Router
from seg_assets.lake.store import LocalStore

TEXT = st.text("a\0é", max_size=3) | st.text("ab", min_size=6, max_size=80)
COLUMNS = {
    pa.bool_(): st.booleans(),
    pa.int16(): st.integers(-(2**15), 2**15 - 1),
    pa.int64(): st.integers(-(2**63), 2**63 - 1),
    pa.float64(): st.floats(allow_nan=False),
    pa.decimal128(9, 2): st.decimals(-999, 999, places=2),
    pa.decimal128(38, 0): st.integers(-9, 9).map(lambda n: Decimal(n * 2**64)),
    pa.date32(): st.dates(),
    pa.timestamp("us"): st.datetimes(),
    pa.string(): TEXT,
    pa.binary(): TEXT.map(str.encode),
}
ROW = st.tuples(*(st.none() | values for values in COLUMNS.values()))
ROWS = st.lists(ROW, min_size=1, max_size=12)


def table_of(rows):
    columns = zip(*rows, strict=True)
    return pa.table({str(t): pa.array(c, t) for t, c in zip(COLUMNS, columns, strict=True)})


@given(ROWS, st.data())
def test_order_and_chunks_do_not_matter(rows, data):
    shuffled = table_of(data.draw(st.permutations(rows)))
    at = data.draw(st.integers(0, len(rows)))

    assert (digest(shuffled[:at]) + digest(shuffled[at:])) % 2**64 == digest(table_of(rows))


@given(ROWS, ROW)
def test_every_value_matters(rows, other):
    first, *rest = rows
    for at, value in enumerate(other):
        changed = (*first[:at], value, *first[at + 1 :])
        same = repr(table_of([changed]).to_pylist()) == repr(table_of([first]).to_pylist())
        assert (digest(table_of([changed, *rest])) == digest(table_of(rows))) == same


def test_look_alikes_differ():
    tables = [
        [["ab"], ["c"]],
        [["a"], ["bc"]],
        [["c"], ["ab"]],
        [[""], [None]],
        [[None], [""]],
        [["\0"], [None]],
        [["a", "b"], ["x", "y"]],
        [["a", "b"], ["y", "x"]],
        [["a", "a"], ["x", "x"]],
        [["b", "b"], ["x", "x"]],
    ]
    digests = {digest(pa.table([pa.array(c, pa.string()) for c in t], ["a", "b"])) for t in tables}

    assert len(digests) == len(tables)


def test_the_digest_is_part_of_the_format():
    table = pa.table({"a": [1, None], "b": ["x" * 70, "y"], "c": [date(2024, 1, 1), date.min]})

    assert digest(table) == 0xBB1EB07ED98C9DD7


@pytest.mark.parametrize("held", [1, 20_000, 2**30])
def test_rows_reach_their_segments_however_many_are_set_aside(tmp_path, monkeypatch, held):
    monkeypatch.setattr("seg_assets.lake.row_sorter._HELD_BYTES", held)
    ids = np.arange(5_000)
    table = pa.table({"id": ids, "text": [None if n % 9 else "x" * (n % 70) for n in ids]})
    labels = np.array([-1, 0, 7, 40_000, 3])[ids % 5]

    with Router(LocalStore(str(tmp_path)), table.schema, [0, 7, 9, 40_000]) as router:
        for at in range(0, len(ids), 700):
            router.add(table[at : at + 700], labels[at : at + 700])
        parts = router.finish()

    assert (parts.pop(9).path, len(list(tmp_path.rglob("*.parquet")))) == (None, 3)
    for label, part in parts.items():
        own = table.filter(labels == label)
        assert (pq.read_table(tmp_path / part.path), part.digest) == (own, digest(own))
