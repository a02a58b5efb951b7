"""Any segmentation of any table equals one plain read."""

import tempfile
from datetime import datetime
from pathlib import Path

from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from seg_assets_tests.projects import Sandbox, in_order

numbers = st.integers(-3, 3) | st.integers(-(2**63), 2**63 - 1)
words = st.text("aAé '\"\\%,\r\n", max_size=2)
times = st.datetimes(datetime(2023, 1, 1), datetime(2024, 12, 31))
rows = st.lists(st.tuples(*(st.none() | kind for kind in (numbers, words, times))), max_size=25)
chunksize, rest = st.integers(1, 6), st.just("load")


def mode(kind, **fields):
    return st.fixed_dictionaries({"type": st.just(kind), **fields})


modes = st.one_of(
    mode("auto"),
    mode("lines", chunksize=chunksize),
    mode(
        "range",
        column=st.sampled_from(["n", "at", "n % 3", "DATE(at)"]),
        partitions=st.just("auto") | st.integers(1, 12),
        balance=st.sampled_from(["width", "rows"]),
    ),
    mode(
        "predefined_set",
        column=st.just("word"),
        values=st.lists(st.none() | words, min_size=1, max_size=8),
        chunksize=chunksize,
        rest=rest,
    ),
    st.sampled_from(["n", "word", "at"]).flatmap(
        lambda name: mode(
            "dwh_attributes",
            column=st.just(name),
            object=st.just("t"),
            attribute=st.just(name),
            chunksize=chunksize,
        )
    ),
    mode("manual", filters=numbers.map(lambda n: [f"n < {n}", f"n > {n}"]), rest=rest),
)


@settings(
    max_examples=30,
    phases=[Phase.generate],
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
@given(rows=rows, keyed=st.booleans(), cuts=st.lists(modes, min_size=2, max_size=2))
def test_any_segmentation_equals_one_plain_read(database, tmp_path, rows, keyed, cuts):
    time = "timestamp" if database.engine == "postgres" else "datetime(6)"
    key = "primary key" * keyed
    database.execute(
        "drop table if exists t",
        f"create table t (id integer {key}, n bigint, word varchar(9), at {time})",
    )
    table = [(number, *row) for number, row in enumerate(rows)]
    database.insert("t", table)
    sandbox = Sandbox(Path(tempfile.mkdtemp(dir=tmp_path)))
    for cut in cuts:
        sandbox.define(database, cut).run()
        assert sandbox.rows() == in_order(table)
