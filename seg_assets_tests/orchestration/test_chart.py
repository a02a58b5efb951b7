import re
from base64 import b64decode
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from seg_assets.core.secrets import remember
from seg_assets.orchestration import chart


def drawn(text):
    """The heights of a chart's bars, and its labels."""
    [image] = re.findall(r"^!\[.*\]\(data:image/svg\+xml;base64,(.*)\)", text)
    svg = ElementTree.fromstring(b64decode(image))
    assert {element.tag.split("}")[1] for element in svg.iter()} == {"svg", "path", "g", "text"}
    heights = re.findall(r"v-(\d+)", svg.find("*[@id='bars']").get("d"))
    return list(map(int, heights)), [label.text for label in svg.find("*[@id='keys']")]


def test_bars_are_in_proportion_and_only_an_empty_segment_has_none():
    text = chart.rows_per_segment([("a", 100_000), ("b", 50_000), ("c", 1), ("d", 0)])

    assert drawn(text) == ([200, 100, 1, 0], ["a", "b", "c", "d"])
    assert "| a | 100,000 |" in text


def test_a_table_with_no_rows_or_no_segments_has_no_bars():
    assert drawn(chart.rows_per_segment([("all", 0)])) == ([0], ["all"])
    assert chart.rows_per_segment([]) == "The table has no segments."


def test_one_large_segment_among_ten_thousand_stands_out_in_a_small_chart():
    sizes = [(f"{n:05} {'x' * 200}", 1000 if n == 2500 else 50) for n in range(10_000)]

    text = chart.rows_per_segment(sizes)

    assert sorted(drawn(text)[0]) == [10] * (chart.MAX_BARS - 1) + [200]
    assert "largest of 67 adjacent" in text
    assert re.search(r"\| 02500 x+… \| 1,000 \|", text)
    assert len(text) < 10_000


@pytest.mark.parametrize("key", ["</text><a>", "a&amp;b", "\"'", "![x](y)", "]]>", "東京"])
def test_a_key_that_looks_like_markup_stays_text(key):
    text = chart.rows_per_segment([(key, 1)])

    assert drawn(text)[1] == [key]
    assert MarkdownIt().enable("table").render(text.partition("\n")[2]).count("<img") == 0


def test_a_key_shows_no_password_and_no_character_that_xml_forbids():
    remember("correct-horse-battery")

    [secret, odd] = drawn(
        chart.rows_per_segment([("a correct-horse-battery", 1), ("a\x00\uffff\udc80b", 1)])
    )[1]

    assert "correct" not in secret
    assert odd == "a   b"
