import json
import re
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator

import seg_assets
from seg_assets.cli.main import execute
from seg_assets.config.loader import load_project
from seg_assets.config.schema import schema_text
from seg_assets.config.yaml_reader import read_document

PACKAGE = Path(seg_assets.__file__).parent

SHAPES = """\
timezone: Europe/Paris
parameters: {start: 2020-01-01}
connections:
  erp: {url: "${ERP_URL}", max_parallel: 4}
  api: {url: "https://ads.example.com", accounts: {fr: {token: "${FR_TOKEN}"}, de: }}
  shops: {url: "sqlite:///{account}.db", accounts: [1, b]}
tables:
  BKPF:
    source: {connection: erp, table: BKPF, columns: CPUDT}
    segmentation: {type: range, column: CPUDT, lower: {parameter: start}, upper: now}
    schedule: "0 2 * * *"
    max_shrink: 10%
    expect_every: 1d
    types:
  vendor:
    source: {connection: erp, table: 2024}
    segmentation: {active: true, type: predefined_set, var_name: c, values: [1, x], chuncksize: 2}
  whole: {source: {connection: erp, table: t}, segmentation: {active: false}}
  named: {source: {connection: shops, table: t}, segmentation: auto, primary_key: id}
  filtered: {source: {connection: erp, table: t}, segmentation: {type: manual, filters: [a, b]}}
  orders:
    source: {path: inbox/, format: XLSX}
    segmentation: {type: files, values: ["orders_*.csv"]}
  ads:
    source:
      connection: api
      endpoint: /{account}/stats?since={first_day}&until={last_day}
      records: data
    segmentation: {type: workflow_dates, start: 2026-01-01}
    perimeter: {days: {min: 7, max: 0}}
  own: {source: {function: "loading:rates"}}
transforms:
  short: select * from BKPF
  long: {sql: select * from BKPF}
"""


@pytest.fixture(scope="module")
def validator():
    Draft202012Validator.check_schema(schema := json.loads(schema_text()))
    return Draft202012Validator(schema)


def document(text):
    (file := Path("segments.yaml")).write_text(text)
    return read_document(file)[0]


def test_what_the_loader_takes_is_valid(validator):
    validator.validate(document(SHAPES))
    assert len(load_project().names) == 10
    validator.validate(read_document(PACKAGE / "demo/segments.yaml")[0])


@pytest.mark.parametrize(
    ("keys", "is_valid"),
    [
        ("{max_shrink: 10%, source: {where: a > 1}, destination: {table: b}, history: }", True),
        ("{max_shrnk: 10%}", False),
        ("{source: {table: a}}", False),
    ],
)
def test_a_database_takes_the_keys_of_a_table(validator, keys, is_valid):
    for entry in (f"defaults: {keys}", f"tables: {{t: {keys}}}"):
        text = f"databases: {{shop: {{connection: erp, {entry}}}}}"
        assert validator.is_valid(document(text)) == is_valid


@pytest.mark.parametrize(
    "key", ["timezone", "max_parallel", "schedule", "columns", "upper", "var_name", "range", "sql"]
)
def test_a_misspelt_word_is_not_valid(validator, key):
    assert not validator.is_valid(document(re.sub(rf"\b{key}(?=[:,])", f"{key}x", SHAPES)))


def test_init_points_editors_at_what_the_command_prints(folder, capsys, validator):
    assert execute(["schema"]) == 0
    printed = capsys.readouterr().out
    assert execute(["init"]) == 0

    text = (folder / "segments.yaml").read_text()
    name = re.match(r"# yaml-language-server: \$schema=(.*)", text)[1]
    assert (folder / name).read_text() == printed
    validator.validate(yaml.safe_load(text))
