"""What the lake stores of a value does not follow from the names in the code."""

from dataclasses import dataclass
from datetime import date

import pytest

from seg_assets.core.date_format import DateFormat
from seg_assets.core.plan import Key
from seg_assets.core.slices import Filter, KeyRange, Recent, Rest, RowRange, ValueSet, Whole
from seg_assets.core.stored import stored_as
from seg_assets.query_analysis.granules import Granule
from seg_assets.sources.files.options import ReadOptions

HASHED = [
    (Whole(), "Whole()"),
    (Rest(), "Rest()"),
    (
        KeyRange(date(2024, 1, 2)),
        "KeyRange(start=datetime.date(2024, 1, 2), stop=None, closed=False)",
    ),
    (ValueSet(("a", None)), "ValueSet(values=('a', None))"),
    (Filter("n > 1"), "Filter(sql='n > 1')"),
    (RowRange(0, 9), "RowRange(start=0, stop=9)"),
    (Recent(1, 2), "Recent(since=1, before=2)"),
    (Granule("day", "t"), "Granule(column='day', template='t', truncated=False, monotonic=True)"),
    (
        Key("d", ("d",), "date", stored_as=DateFormat("%Y")),
        "Key(name='d', sql=('d',), kind='date', indexed=False, stored_as=DateFormat(pattern='%Y', "
        "numeric=False), null_values=(), on_partner=False, single=False)",
    ),
]


@pytest.mark.parametrize(("value", "text"), HASHED)
def test_a_value_is_hashed_as_in_format_1(value, text):
    assert repr(value) == text


def test_the_settings_of_files_are_hashed_as_in_format_1():
    assert ReadOptions().identity == (
        "ReadOptions(format=None, separator=None, quotes=True, encoding='utf-8', "
        "header_offset=None, footer_rows=None, decimal=None, date_format=None, null_values=(), "
        "sheet=None)"
    )


def test_a_class_may_be_renamed_but_its_fields_may_not_change():
    @dataclass
    class Renamed:
        stop: int

    assert repr(stored_as("Old", "stop")(Renamed)(1)) == "Old(stop=1)"
    with pytest.raises(TypeError, match="stored with the fields"):
        stored_as("Old", "start stop")(Renamed)
