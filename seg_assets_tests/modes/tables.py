def fill(database, kind, keys):
    """A table `t` whose column `k` has these keys, and whose `id` counts them."""
    if kind == "timestamp" and database.engine != "postgres":
        kind = "datetime(6)"
    database.execute(f"create table t (id integer, k {kind})")
    database.insert("t", enumerate(keys))


def sizes(report):
    return {segment.key: segment.rows for segment in report.segments}


def filled(report):
    return {key: rows for key, rows in sizes(report).items() if rows}


def ids(sandbox):
    return [number for (number,) in sandbox.rows("id")]
