import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from seg_assets.loaders.files import evidence
from seg_assets.loaders.files.interpretation import interpret
from seg_assets.sources.files.formats.chunk import Chunk, Spelling
from seg_assets.sources.files.options import BadFileError
from seg_assets.sources.files.settings import FileSource

VALUES = [
    *("0", "-0", "7", "-12", "1234", "20200101", "9" * 20, "1.5", "-0.25", "1.234", "12.345"),
    *("0.30000000000000004", "0.1000000000000000055", "1.2e-05", "1E3", "1e300", "inf", "007"),
    *("1,5", "1,234", "1.234,5", "(1.5)", " 3 ", "NA", "", None, "true", "x", "2020-01-01"),
]


def interpreted(column):
    try:
        return interpret("f", {"v": column}, (), is_complete=True)
    except BadFileError as error:
        return str(error)


@settings(max_examples=600)
@given(st.lists(st.sampled_from(VALUES), min_size=1, max_size=4), st.booleans())
def test_the_fast_path_for_numbers_finds_what_the_general_one_does(values, semicolons):
    column, options = pa.array(values, pa.string()), FileSource(path="f").options
    chunk = Chunk(pa.table({"v": column}), range(2, 2 + len(values)), Spelling(semicolons))
    notations = evidence.notations_for("v", chunk, options)

    general = evidence._examine_any("v", column, chunk, options, notations)

    assert interpreted(evidence.examine([chunk], options)["v"]) == interpreted(general)
