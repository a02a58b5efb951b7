"""OVHcloud's JSON blocks paste in as they are spelled."""

import json

import pytest

BLOCKS = [
    ('"type": "workflow_dates", "var_name": "id2", "chunksize": 1', [1, 1]),
    ('"type": "workflow_dates", "var_name": "DATE(datetime)", "chunksize": 1', [2, 0]),
    (
        '"type": "dwh_attributes", "var_name": "id", "attribute": "name", "object": "ref", '
        '"attribute_type": "map", "chuncksize": 2',
        [2],
    ),
    ('"type": "predefined_set", "var_name": "id", "chunksize": 1, "values": [\n"1"\n]', [1]),
    ('"type": "lines", "chunksize": 1000', [2]),
]


def paste(sandbox, url, block, active="true"):
    dates = "perimeter: {dateMin: 2024-01-01, dateMax: 2024-01-02}" * ("workflow_dates" in block)
    sandbox.file.write_text(
        f"connections: {json.dumps({'db': {'url': url}})}\n"
        "tables:\n  t:\n    source: {connection: db, table: t}\n"
        f'    "segmentation": \n      {{\n"active": {active},\n{block}\n}}\n    {dates}\n'
    )


@pytest.mark.parametrize(("block", "rows"), BLOCKS)
def test_a_block_loads_its_rows(database, sandbox, block, rows):
    database.execute(
        "create table t (id integer, id2 date, datetime timestamp)",
        "insert into t values (1, '2024-01-01', '2024-01-01 00:00:00'), "
        "(2, '2024-01-02', '2024-01-01 23:59:59')",
        "create table ref as select '1' as name union select '2'",
    )
    paste(sandbox, database.url, block)
    assert [segment.rows for segment in sandbox.run().segments] == rows

    paste(sandbox, database.url, block, active="false")
    assert [(s.key, s.rows) for s in sandbox.plan().segments] == [("all", 2)]


def test_an_object_may_be_a_file(database, sandbox):
    database.execute("create table t (id integer)", "insert into t values (1), (2), (3)")
    paste(sandbox, database.url, BLOCKS[2][0].replace("ref", "s3.deldiff/delete_diff.csv"))
    (sandbox.folder / "s3.deldiff").mkdir()
    assert "there is no file s3.deldiff/delete_diff.csv" in sandbox.attempt().error

    (sandbox.folder / "s3.deldiff/delete_diff.csv").write_text("note;name\na;3\nb;1\nc;3\n")
    assert (sandbox.run().left_out, sandbox.rows()) == (1, [(1,), (3,)])


def test_the_files_block_loads_the_files_that_it_names(sandbox):
    for name in ("a1", "a2", "b"):
        (sandbox.folder / f"{name}.csv").write_text("n\n1\n")
    sandbox.file.write_text(
        "tables:\n  t:\n    source: {path: ., settle_seconds: 0}\n"
        '    "segmentation": {"active": true, "type": "files", "values": ["a.*"], "chunksize": 1}'
    )

    assert [segment.key for segment in sandbox.run().segments] == ["a1.csv", "a2.csv"]
