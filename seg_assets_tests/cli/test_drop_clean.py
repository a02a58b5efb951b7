def test_drop_takes_out_those_days(cli, daily, sandbox):
    cli("run")

    ended = cli("drop", "t", "--from", "2024-01-02", "--to", "2024-01-02", "--json")

    assert (ended.status, ended.table) == (0, {"name": "t", "dropped": 2})
    assert sandbox.rows("id") == [(1,), (4,)]


def test_dropping_every_row_waits_for_allow_shrink(cli, daily, sandbox):
    cli("run")

    assert cli("drop", "t", "--to", "2030-01-01").status == 1
    assert len(sandbox.rows()) == 4
    assert cli("drop", "t", "--to", "2030-01-01", "--allow-shrink").out == "t: dropped 4 rows\n"


def test_clean_removes_only_what_is_past_retention(cli, orders, sandbox):
    sandbox.define(orders)
    cli("run")
    orders.execute("delete from t where id = 1")
    cli("run")
    assert cli("clean").out == "t: removed 0 files, 0 bytes\n"
    sandbox.define(orders, retention_days=0)

    assert cli("clean", "--json").table["files"] > 0
    assert len(list(sandbox.folder.rglob("*.parquet"))) == 1
    assert sandbox.rows("id") == [(2,), (3,), (4,)]
