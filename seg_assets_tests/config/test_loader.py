"""`segments.yaml` as people type it, and what they are told when it is wrong."""

import pytest

from seg_assets.config.loader import load_project
from seg_assets.core.errors import ConfigError

HEAD = """\
connections:
  db: {url: "sqlite:///x"}
tables:
  t:
    source: {connection: db, table: t}
"""


def load(sandbox, text):
    sandbox.file.write_text(text)
    return sandbox.project


def error_of(sandbox, text):
    with pytest.raises(ConfigError) as caught:
        load(sandbox, text)
    return str(caught.value).removeprefix(f"{sandbox.file}:")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("segmentaton: auto", "Did you mean segmentation?"),
        ("segmentation: {type: rnage}", "Did you mean range?"),
        ("segmentation: {type: range, colum: a}", "Did you mean column?"),
        ("segmentation: {type: range, column: a, lower: {param: x}}", "Did you mean parameter?"),
        ("segmentation: {type: range, column: a, partitions: many}", "a whole number"),
        ("segmentation: {type: range, column: substr(a,1,2)}", "a value that has a comma"),
        ("segmentation: {type:range}", "a space after the colon"),
        ("segmentation: {column: a}", "`type` is missing"),
        ("segmentation: range", "`column` is missing"),
        ("segmentation: {type: lines, chuncksize: 0}", "chuncksize: this should be greater"),
        ("segmentation: {type: lines, chuncksize: 1, chunksize: 2}", "Keep one"),
        ("segmentation: {type: lines, schedule: x}", "`schedule` belongs under `t`"),
        ("segmentation: {type: predefined_set, column: a, values: []}", "this is empty"),
        ("segmentation: {type: workflow_dates, column: a, start: 1.2.2024}", "2024-12-31"),
        ("perimeter: {datemin: 2024-01-01}", "Did you mean dateMin?"),
        ("perimeter: {days: {min: 2}}", "needs a `column`"),
        ("where: a > 1", "`where` belongs under `source`"),
        ("max_shrink: lots", "such as 10%"),
        ("expect_every: 5", "a number and a unit"),
        ("schedule: */5 * * * *", "starts with '*'"),
        ("source: {connection: db, table: u}", "`source` is given twice"),
    ],
)
def test_a_mistake_names_its_line_and_the_way_out(sandbox, line, words):
    error = error_of(sandbox, f"{HEAD}    {line}\n")
    assert error.startswith("6: ")
    assert words in error


@pytest.mark.parametrize(
    ("text", "start", "words"),
    [
        (HEAD + "timezone: Europe/paris", "6: ", "Did you mean Europe/Paris?"),
        (HEAD.replace("connection: db", "connection: dbb"), "5: ", "Did you mean db?"),
        (HEAD.replace("table: t", "table: t, query: q"), "5: ", "either `table` or `query`"),
        (HEAD.replace("  t:", "  my-t:"), "4: ", "Rename it"),
        (HEAD.replace("  t:", "\tt:"), "4: ", "Indent with spaces"),
        (HEAD.replace("source: ", "source:\xa0"), "5: ", "no-break space"),
        ("hello", "1: ", "keys with values"),
    ],
)
def test_a_mistake_outside_a_table(sandbox, text, start, words):
    error = error_of(sandbox, text)
    assert error.startswith(start)
    assert words in error


@pytest.mark.parametrize(
    "connection",
    [
        "{url: postgresql://u:a,hunter2@h/d}",
        "{url: postgresql://u:hunter2,a@h/d}",
        "{url:postgresql://u:hunter2@h/d}",
        "{url: 'postgresql://u:hunter2@h/d}",
        "{url: x, password: hunter2}",
        "postgresql://u:hunter2@h/d",
    ],
)
def test_a_mistake_never_shows_a_password(sandbox, connection):
    assert "hunter2" not in error_of(sandbox, f"connections:\n  db: {connection}\n")


def test_values_stay_as_they_were_typed(sandbox):
    values = "[NO, on, True, 007, 1.10, 1e3, 12:30, 2024-01-01, 'null', 7, true, null]"
    text = f"{HEAD}    segmentation: {{type: predefined_set, column: a, values: {values}}}"
    assert load(sandbox, text).tables["t"].segmentation.values == (
        *("NO", "on", "True", "007", "1.10", "1e3", "12:30", "2024-01-01", "null"),
        *(7, True, None),
    )


def test_a_decimal_type_needs_no_quotes(sandbox):
    project = load(sandbox, HEAD + "    types: {a: decimal(10, 2), b: text}")
    assert project.tables["t"].types == {"a": "decimal(10,2)", "b": "text"}


def test_a_section_that_is_commented_out_is_not_given(sandbox):
    text = f"parameters:\n{HEAD}    segmentation:\n    #  type: lines\n    types:\n"
    assert load(sandbox, text).tables == load(sandbox, HEAD).tables


def test_anchors_share_settings(sandbox):
    text = HEAD.replace("source:", "source: &s") + "  u:\n    source: {<<: *s, table: u}\n"
    source = load(sandbox, text).tables["u"].source
    assert (source.connection, source.table) == ("db", "u")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows(sandbox, encoding):
    sandbox.file.write_text(HEAD + "    description: é\n", encoding=encoding, newline="\r\n")
    assert sandbox.project.tables["t"].description == "é"


def test_a_missing_file_says_how_to_start(tmp_path):
    with pytest.raises(ConfigError, match="seg-assets init"):
        load_project(tmp_path)
