import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from seg_assets.core.secrets import remember
from seg_assets.orchestration import markdown


def cells(text):
    """The cells of a table as a browser shows them. Any markup in one is an error."""
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(text)
    found = [token.children for token in tokens if token.type == "inline"]
    assert {part.type for cell in found for part in cell} <= {"text"}
    return ["".join(part.content for part in cell) for cell in found]


@pytest.mark.parametrize(
    "value",
    ["a|b", "a\\|b", "**x**", "![x](http://127.0.0.1/x.png)", "<b>x</b>", "&amp;", "`x`", "~~x~~"],
)
def test_a_value_that_looks_like_markup_is_shown_as_it_is(value):
    assert cells(markdown.table([value, "b"], [[value, "end"]])) == [value, "b", value, "end"]


@given(st.text("\\`*_[]()<>|~&!#:/$ab", max_size=30))
def test_no_value_leaves_its_cell(value):
    assert cells(markdown.table(["a", "b"], [[value, "end"]])) == ["a", "b", value, "end"]


def test_a_line_break_stays_in_its_row():
    assert cells(markdown.table(["a"], [["one\n# two"]])) == ["a", "one # two"]


def test_null_differs_from_the_word():
    assert markdown.table(["a"], [[None]]) != markdown.table(["a"], [["NULL"]])


def test_a_long_value_is_cut_without_leaving_part_of_a_password():
    remember("correct-horse-battery")

    [_, shown] = cells(markdown.table(["a"], [["x" * 70 + "correct-horse-battery" + "y" * 70]]))

    assert len(shown) == markdown.MAX_CELL_LENGTH
    assert "correct" not in shown
