"""A change of a table's columns loses no value of its history."""

import pyarrow as pa
import pytest

from seg_assets.loaders.history.columns import converts_exactly
from seg_assets.sql.types import TIMESTAMP
from seg_assets_tests.history.invariant import attempt, check_history, history_rows


def test_a_removed_column_stays_and_an_added_one_is_null_in_old_rows(changed, sandbox):
    changed.load("alter table t add column extra text", "update t set extra = 'x' where id = 0")
    assert len(history_rows(sandbox)) == 8
    changed.load("alter table t drop column note")
    changed.load("alter table t add column note text", "update t set note = 'back' where id = 1")

    check_history(sandbox)
    assert sandbox.verify("t_history").ok


def test_a_type_that_holds_the_old_values_gives_no_row_a_new_version(changed, sandbox):
    changed.define(types={"id": "decimal(20,0)", "grp": "smallint"})

    assert not changed.load()["t_history"].warnings

    assert sandbox.table("t_history").schema.field("grp").type == pa.int16()
    check_history(sandbox)


def test_values_that_a_new_type_would_change_move_to_a_column_of_their_own(source, sandbox):
    for types in ({}, {"note": "integer"}, {}):
        source.define(types=types)
        source.load("update t set note = '007'")
    source.define(types={"note": "integer"})

    [warning] = source.load()["t_history"].warnings

    assert "from text to integer" in warning and "note__text_2" in warning
    rows = sandbox.rows("_valid_from", "id", "note", "note__text", "note__text_2", name="t_history")
    assert [row[2:] for row in rows if row[1] == 0] == [
        (None, "007", None),
        (None, None, "7"),
        (None, None, "007"),
        (7, None, None),
    ]


def test_a_name_in_another_case_is_the_same_column(changed, sandbox):
    changed.load("alter table t rename column note to NOTE")

    assert sorted(row["NOTE"] for row in history_rows(sandbox) if row["id"] == 1) == [
        "001",
        "second",
    ]
    assert len(history_rows(sandbox)) == 7


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        (pa.array([1.5, float("nan"), None], pa.float32()), "double", True),
        (pa.array([0.1]), "real", False),
        (pa.array([2**53 + 1]), "double", False),
        (pa.array([1], TIMESTAMP), "date", False),
        (pa.array([1], TIMESTAMP), "timestamptz", False),
        (pa.array([None], pa.string()), "date", True),
        (pa.array([b"\xff"]), "text", False),
    ],
)
def test_a_conversion_counts_only_if_it_can_be_undone(values, kind, expected):
    assert converts_exactly(values, kind) is expected


def test_a_column_with_a_name_of_the_validity_is_refused_before_it_is_published(source, sandbox):
    source.define(history=False)
    source.load("alter table t add column _Valid_To text")
    source.define()
    assert "t has a column _Valid_To" in attempt(sandbox, "t_history")["t_history"].error
    source.database.execute("delete from t where id = 0")

    report = attempt(sandbox)["t"]

    assert report.misconfigured and "has a column _Valid_To, and its history needs" in report.error
    assert sandbox.delta().version() == 0
    source.load("alter table t drop column _Valid_To")
    assert len(history_rows(sandbox)) == 5
