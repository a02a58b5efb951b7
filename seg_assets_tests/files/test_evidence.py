import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from seg_assets.loaders.files import evidence
from seg_assets.sources.files.formats.chunk import Chunk, Spelling
from seg_assets.sources.files.options import BadFileError
from seg_assets.sources.files.settings import FileSource

VALUES = [
    *("0", "-0", "7", "-12", "1234", "20200101", "9" * 20, "1.5", "-0.25", "1.234", "12.345"),
    *("0.30000000000000004", "0.1000000000000000055", "1.2e-05", "1E3", "1e300", "inf", "007"),
    *("1,5", "1,234", "1.234,5", "(1.5)", " 3 ", "NA", "", None, "true", "x", "2020-01-01"),
]


def reading(found):
    try:
        return evidence.decide("f", {"v": found}, (), whole=True)
    except BadFileError as error:
        return str(error)


@settings(max_examples=600)
@given(st.lists(st.sampled_from(VALUES), min_size=1, max_size=4), st.booleans())
def test_the_quick_look_at_numbers_finds_what_the_close_one_does(values, semicolons):
    column, options = pa.array(values, pa.string()), FileSource(path="f").options
    chunk = Chunk(pa.table({"v": column}), range(2, 2 + len(values)), Spelling(semicolons))
    ways = evidence.ways_for("v", chunk, options)

    closely = evidence._look_closely("v", column, chunk, options, ways)

    assert reading(evidence.survey([chunk], options)["v"]) == reading(closely)
