"""A bracket, quote or colon that is left out is reported on the line where it belongs."""

import json
import re
from string import Template
from textwrap import dedent

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from seg_assets.config.loader import load_project
from seg_assets.config.yaml_reader import read_document
from seg_assets.config.yaml_syntax import syntax_mistake
from seg_assets.core.errors import ConfigError
from seg_assets_tests.manual.pages import ROOT, blocks

DEMO = Template((ROOT / "seg_assets/demo/segments.yaml").read_text("utf-8")).substitute(
    first_document="2020-01-01", first_sale="2026-01-01"
)
FILES = {"demo": DEMO, **{name: dedent(text) for name, text in blocks("yaml").items()}}
ADVICE = {"}": "Add `}`", "]": "Add `]`", '"': "closing quote", "'": "closing quote", ":": "colon"}


def signs(text):
    """The index of each closing bracket, closing quote and colon, and the lines that it is about.

    Where brackets of one kind close together, any of them may be the missing one.
    """
    opened = []
    for token in yaml.scan(text):
        start, end = token.start_mark, token.end_mark
        if token.id in ("{", "["):
            opened.append(start.line + 1)
        elif token.id in ("}", "]"):
            yield start.index, set(opened)
            opened.pop()
        elif token.id == ":" or getattr(token, "style", None) in ('"', "'"):
            yield end.index - 1, {start.line + 1}


def error_of(tmp_path, text, encoding="utf-8"):
    (file := tmp_path / "segments.yaml").write_text(text, encoding)
    with pytest.raises(ConfigError) as caught:
        load_project(file)
    return str(caught.value).replace(f"{file}:", "")


@pytest.mark.parametrize("name", FILES)
def test_each_sign_is_missed_on_its_own_line(tmp_path, name):
    text, wrong = FILES[name], []
    (whole := tmp_path / "whole.yaml").write_text(text, "utf-8")
    is_project = {"connections", "tables"} <= read_document(whole)[0].keys()
    for index, lines in signs(text):
        broken = text[:index] + text[index + 1 :]
        error = error_of(tmp_path, broken)
        if not is_project and not re.match(r"\d+: (this is not valid YAML|a key has)", error):
            # Still YAML, with text in place of a block. Only a whole project shows that.
            assert text[index] == ":"
            assert len(re.findall(r":\s", yaml.dump(yaml.load(broken, yaml.BaseLoader)))) < len(
                re.findall(r":\s", yaml.dump(yaml.load(text, yaml.BaseLoader)))
            ), error
            continue
        told = re.findall(rf"(?m)^(\d+): .*{re.escape(ADVICE[text[index]])}", error)
        if not told or int(told[0]) not in lines:
            wrong.append((text[index], lines, error))
    assert not wrong


@pytest.mark.parametrize(
    "block",
    [
        "{password hunter2, url: x}",
        "{url: x, password hunter2}",
        "{password:hunter2, url: x}",
        '{url: x, password "hunter2: a"}',
        '{url: "x", password "hunter2"}',
        '{url: x, password: "hunter2}',
        "{url: x, password: hunter2",
        "\n    password hunter2\n    url: x",
        "\n    url postgresql://me:hunter2@db/x",
        "\n    url: x\n    password hunter2",
        '\n    url: x\n    password "hunter2: a"',
        "\n    url: x\n    headers {hunter2: a}",
    ],
)
def test_the_line_is_never_quoted(tmp_path, block):
    line = 2 + block.partition("hunter2")[0].count("\n")

    error = error_of(tmp_path, f"connections:\n  db: {block}\ntables:\n  t:\n    source: {{}}")

    assert error.startswith(f"{line}: ")
    assert "hunter2" not in error


def test_in_json_the_indentation_shows_which_brace_is_open(tmp_path):
    text = json.dumps({"tables": {"t": {"source": {"path": "."}, "retries": 1}}}, indent=2)

    assert error_of(tmp_path, text.replace("},", ",")).startswith("4: ")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_is_searched_too(tmp_path, encoding):
    error = error_of(tmp_path, 'a: 1\r\nb: "é\r\nc: 2\r\nd: "x"\r\n', encoding)

    assert error.startswith("2: this is not valid YAML: a quote opens")


@pytest.mark.parametrize(
    "start", ['a: [\n"x",\n"y"]', 'a: "one\n  two"', "a:\n  one\n  two", "a: |\n  it's {\n  b c"]
)
def test_what_spans_lines_rightly_is_not_blamed_for_a_later_mistake(tmp_path, start):
    error = error_of(tmp_path, f"{start}\nb:\n    c: 1\n  d: 2\n")

    assert error.startswith(f"{start.count(chr(10)) + 4}: ")
    assert "Line this key up" in error


@pytest.mark.parametrize("text", ['a: "C:\\Users"', "a: b: c", "a: }", "a: " + "[" * 500, "a: *b"])
def test_any_other_mistake_keeps_the_parsers_line(tmp_path, text):
    assert error_of(tmp_path, f"z: 1\n{text}").startswith(("2: this is not", "3: this is not"))


@given(st.text("{}[]\"':,-|#&*?\\ \t\r\nab", max_size=25))
def test_whatever_is_refused_gets_a_line_of_the_file(text):
    try:
        yaml.compose(text, yaml.CBaseLoader)
    except yaml.MarkedYAMLError as error:
        assert 1 <= syntax_mistake(text.encode(), error)[0] <= len(text.splitlines()) + 1
