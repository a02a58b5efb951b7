"""`init URL` writes a project that runs as it is."""

from seg_assets.sources.database import proposals


def test_each_table_gets_a_segmentation_and_a_reason(cli, sandbox, database, monkeypatch):
    monkeypatch.setattr(proposals, "LARGE", 2)
    quote = "`" if database.engine == "mariadb" else '"'
    odd = [f"{quote}{name}{quote}" for name in ("2 a: #b", "2 a, b", "null", "small_segments")]
    database.execute(
        "create table dated (id int primary key, day date)",
        "create index by_day on dated (day)",
        "create table keyed (id int not null primary key, day date)",
        "create table heap (id int, day date)",
        *(f"create table {name} (id int)" for name in ("small", *odd)),
        "create view seen as select * from heap",
    )
    for table in ("dated", "keyed", "heap"):
        database.insert(table, [(n, f"2024-0{n * 3}-01") for n in (1, 2, 3)])

    assert "8 tables. 1 more" in cli("init", database.url).out

    text, tables = sandbox.file.read_text(), sandbox.project.tables
    ranged = {name for name, table in tables.items() if table.segmentation.type == "range"}
    assert ranged == ({"dated", "heap"} if database.engine == "mariadb" else {"dated"})
    assert "day is a date with an index" in text and "With 0 rows" in text and "# seen:" in text
    assert cli("run").status == 0 and len(sandbox.rows(name="heap")) == 3


def test_a_password_is_kept_out_of_the_file_and_of_git(cli, sandbox, postgres):
    postgres.execute(
        "create schema sales; create table sales.t (id int) partition by list (id)",
        "create table t_1 partition of sales.t default; insert into sales.t values (1)",
    )
    (sandbox.folder / ".gitignore").write_text("theirs")

    said = cli("init", postgres.url).out.splitlines()

    assert said[1] == "The URL has a password, so it is in .env, which git ignores."
    assert "@" not in sandbox.file.read_text() and list(sandbox.project.tables) == ["sales_t"]
    assert (sandbox.folder / ".gitignore").read_text() == "theirs\n.env\n"
    assert (sandbox.folder / ".env").stat().st_mode & 0o077 == 0
    assert cli("run", "--json").table["rows"] == 1


def test_a_database_that_cannot_be_used_leaves_no_file(cli, sandbox, sqlite):
    assert "no table that can be read" in cli("init", sqlite.url).err
    assert "is not a database URL" in cli("init", "orders").err
    assert not sandbox.file.exists()
