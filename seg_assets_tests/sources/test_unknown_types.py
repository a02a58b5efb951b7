"""A value of a type that we do not know is refused by its column, and never loaded as its repr."""

from array import array
from datetime import time
from uuid import UUID

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from seg_assets.core.errors import LoadError
from seg_assets.sources.database.object_rows import narrowest, to_arrow

OPAQUE = pa.array([b"\0"], pa.opaque(pa.binary(), "shape", "vendor"))
TABLES = {
    "objects": lambda: pl.DataFrame({"odd": [object()]}),
    "periods": lambda: pd.DataFrame({"odd": pd.period_range("2024-01", periods=1, freq="M")}),
    "bins": lambda: pd.DataFrame({"odd": pd.cut([1], [0, 2])}),
    "intervals": lambda: pa.table({"odd": [pa.MonthDayNano([1, 2, 3])]}),
    "opaque": lambda: pa.table({"odd": OPAQUE}),
    "nested": lambda: pa.table({"odd": pa.ListArray.from_arrays([0, 1], OPAQUE)}),
}


@pytest.mark.parametrize("kind", [pa.string(), pa.binary()])
@pytest.mark.parametrize("value", [object(), [object()], {"a": {1, 2}}])
def test_a_drivers_own_object_is_refused(value, kind):
    with pytest.raises(LoadError, match="column odd holds values of the type builtins"):
        to_arrow([None, value], pa.field("odd", kind))


def test_no_wider_type_takes_an_object():
    with pytest.raises(LoadError, match="column odd"):
        narrowest([[(object(),)]], ["odd"], [[pa.string(), pa.binary()]])


def test_known_values_become_their_text():
    values = [time(1, 2), UUID(int=1), array("d", [0.5]), (1, "a"), [b"\xff"], True]

    texts = to_arrow(values, pa.field("v", pa.string())).to_pylist()

    assert texts == ["01:02:00", str(UUID(int=1)), "[0.5]", '[1, "a"]', '["ff"]', "true"]


@pytest.mark.parametrize("name", TABLES)
def test_a_functions_column_of_an_unknown_type_is_refused(sandbox, name):
    (sandbox.folder / f"odd_{name}.py").write_text(
        f"from {__name__} import TABLES\ndef read(segment):\n    return TABLES[{name!r}]()\n"
    )
    sandbox.write(tables={"t": {"source": {"function": f"odd_{name}:read"}, "retries": 0}})

    assert "column odd has the type" in sandbox.attempt(workers=1).error
