"""The reasons that `plan` gives when a table's columns change."""

import pytest

from seg_assets.lake.commits import ColumnChanges
from seg_assets.pipeline.reports import describe_column_changes

ID, AMT = ("id", "integer"), ("amt", "double")


@pytest.mark.parametrize(
    ("after", "reason"),
    [
        ((ID, ("amount", "double")), "column amt was removed, and amount added"),
        ((ID, AMT, ("a", "text"), ("b", "date")), "columns a, b were added"),
        ((("id", "bigint"), AMT), "column id was changed from integer to bigint"),
        ((("id", "text"),), "column amt was removed, and id changed from integer to text"),
        ((AMT, ID), ""),
    ],
)
def test_the_reason_names_the_columns_that_changed(after, reason):
    assert describe_column_changes(ColumnChanges.between((ID, AMT), after)) == reason
