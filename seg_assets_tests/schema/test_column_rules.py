"""Column rules on Arrow tables, and the keyed hash against its standard."""

from datetime import UTC, date, datetime
from decimal import Decimal
from hashlib import sha256

import pyarrow as pa
import pytest
from cryptography.hazmat.primitives.ciphers.algorithms import AES
from cryptography.hazmat.primitives.cmac import CMAC
from hypothesis import given
from hypothesis import strategies as st

from seg_assets.core.errors import ConfigError
from seg_assets.schema.column_rules import ColumnRules, snake_case
from seg_assets.schema.keyed_hash import hashed

KEY = "a key of sixteen or more"


def cmac(message: bytes) -> str:
    mac = CMAC(AES(sha256(KEY.encode()).digest()))
    mac.update(message)
    return mac.finalize().hex()


@given(st.lists(st.none() | st.binary(max_size=70)), st.integers(0, 9))
def test_the_hash_is_aes_cmac(values, skipped):
    expected = [None if value is None else cmac(value) for value in values[skipped:]]

    assert hashed(pa.array(values, pa.binary())[skipped:], KEY).to_pylist() == expected


def test_a_long_column_is_hashed_as_its_values_are():
    assert hashed(pa.array(range(40_000)), KEY)[39_999].as_py() == cmac(b"39999")


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("50", [50, 50.0, Decimal("50.00"), Decimal("50"), pa.scalar(50, pa.int8())]),
        ("0", [0, -0.0, Decimal("0.0000000000")]),
        ("0.00000012", [1.2e-7, Decimal("0.000000120")]),
        ("1000000000000000000000", [1e21, Decimal(10**21)]),
        ("2024-01-30", [date(2024, 1, 30)]),
        ("2024-01-30 10:00:00", [datetime(2024, 1, 30, 10), datetime(2024, 1, 30, 10, tzinfo=UTC)]),
        ("true", [True]),
    ],
)
def test_equal_values_have_the_hash_of_one_text(text, values):
    hashes = {hashed(pa.array([value]), KEY)[0].as_py() for value in (text, *values)}

    assert hashes == {cmac(text.encode())}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        *(
            (name, "customer_id")
            for name in ("CustomerID", "customerId", "Customer ID", "CUSTOMER_ID")
        ),
        ("HTTPStatus", "http_status"),
        ("amount (EUR)", "amount_eur"),
        ("NAME1", "name1"),
        ("Größe", "größe"),
        ("%", "%"),
    ],
)
def test_snake_case(name, expected):
    assert snake_case(name) == snake_case(expected) == expected


def test_rules_leave_out_rename_and_mask():
    rules = ColumnRules(("zz_*",), {"kunnr": "Id"}, True, {"e_mail": "hash", "tel": "blank"}, KEY)
    table = pa.table({"KUNNR": [1], "ZZ_A": [2], "E-Mail": ["a@b"], "Tel": [3]})

    result = rules.applied_to(table)

    rules.check_all_match(table.column_names)
    assert result.to_pylist() == [{"Id": 1, "e_mail": cmac(b"a@b"), "tel": None}]
    assert result.schema == rules.schema_of(table.schema)


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        (ColumnRules(("x*",)), r"x\* in `exclude_columns` matches none"),
        (ColumnRules(("*",)), "leaves no column"),
        (ColumnRules(rename={"emial": "e"}), "Did you mean email"),
        (ColumnRules(rename={"email": "e"}, mask={"email": "blank"}), "none of the published"),
        (ColumnRules(rename={"email": "ID"}), "would both be named"),
    ],
)
def test_a_rule_that_cannot_hold_is_refused(rules, message):
    with pytest.raises(ConfigError, match=message):
        rules.check_all_match(["id", "email"])
