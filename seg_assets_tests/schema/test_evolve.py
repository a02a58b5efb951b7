import pyarrow as pa
import pytest

from seg_assets.schema.evolve import TableColumns, TypeConflictError
from seg_assets.schema.shapes import TEXT, Shape
from seg_assets.sources.files.formats.chunk import column_key

INTEGER, AMOUNT = Shape("number", 3), Shape("number", 3, 2)


@pytest.mark.parametrize(
    ("key", "names"), [(str.lower, ["Net Sum", "net  sum"]), (column_key, ["Net Sum"])]
)
def test_columns_match_by_their_key_and_keep_their_first_name(key, names):
    columns = TableColumns({}, key).widened([("Net Sum", INTEGER)])

    schema = columns.widened([("NET SUM", AMOUNT), ("net  sum", INTEGER)]).schema

    assert (schema.names, schema.field(0).type) == (names, pa.decimal128(18, 2))


def test_a_typed_column_becomes_text_only_while_its_values_can_be_read_again():
    columns = TableColumns({}).widened([("v", INTEGER)])

    assert columns.admitting([("v", TEXT)], spelled=True).shape("v") == TEXT
    with pytest.raises(TypeConflictError, match="column v is bigint in the table, and text here"):
        columns.admitting([("v", TEXT)], spelled=False)
    with pytest.raises(TypeConflictError):
        columns.locking([("V", INTEGER)]).admitting([("v", TEXT)], spelled=True)


@pytest.mark.parametrize("spelled", [True, False])
def test_a_declared_column_keeps_its_type_and_never_conflicts(spelled):
    published = [("V", INTEGER)]
    columns = TableColumns({"v": pa.field("v", pa.int8())}).widened(published).locking(published)

    assert columns.admitting([("v", TEXT)], spelled=spelled).schema == pa.schema({"V": pa.int8()})
