"""What is done to a user's SQL and values, with no database."""

from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seg_assets.core.errors import UnfitValueError
from seg_assets.sql.clock import pin_clock
from seg_assets.sql.convert import convert
from seg_assets.sql.parsing import Limits, limits_in

PINNED = {"now()": "T", "current_date": "D", "'now'": "N"}


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("a < NOW ( ) and b = current_date", "a < T and b = D"),
        ("a < date('now', '-1 day')", "a < date(N, '-1 day')"),
        ("a < strftime(lower('%Y'), 'now')", "a < strftime(lower('%Y'), N)"),
        ("a in ('now', 'now()') or coalesce(b, 'now') = 'now' -- now()", None),
        ('t.current_date = "current_date"', None),
    ],
)
def test_only_the_clock_is_pinned(sql, expected):
    assert pin_clock(sql, "sqlite", PINNED) == (expected or sql)


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("a between 1 and 2", {"a": Limits("1", "2", True, False)}),
        ("2 > a and b = 1", {"a": Limits(None, "2", False, False)}),
        ("a > 1 or a is null", {"a": Limits("1", None, True, True)}),
        ("a > 1 or b is null", {}),
        ("a > 1 or a is not null", {}),
        ("a not between 1 and 2", {}),
        ("a > b", {}),
    ],
)
def test_a_limit_is_one_that_every_row_obeys(where, expected):
    assert limits_in(where, "postgres") == expected


@given(
    digits=st.integers(-(10**90), 10**90) | st.integers(-(10**38), 10**38),
    exponent=st.integers(-40, 10),
    scale=st.integers(0, 38),
    notation=st.sampled_from("fe"),
)
def test_a_decimal_is_exact_or_refused(digits, exponent, scale, notation):
    number = Decimal(f"{digits}e{exponent}")
    field = pa.field("v", pa.decimal128(38, scale))
    top, bottom = number.as_integer_ratio()
    units, remainder = divmod(top * 10**scale, bottom)
    text = pa.array([format(number, notation), None])
    if remainder or abs(units) >= 10**38:
        with pytest.raises(UnfitValueError, match="column v"):
            convert(text, field)
    else:
        assert convert(text, field).to_pylist() == [number, None]
