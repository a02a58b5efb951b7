"""What becomes of rows when their file is rewritten, deleted, renamed, corrected or dropped."""

import pytest

from seg_assets.cli.main import execute
from seg_assets.core.errors import ConfigError
from seg_assets_tests.files.inbox import BROKEN, Inbox, read

VERSIONS = {"replace_by": r"orders_(\d+)"}


@pytest.fixture
def inbox(tmp_path):
    return Inbox(tmp_path).configure()


@pytest.fixture
def pair(inbox):
    """Two loaded files in one bucket."""
    inbox.put("a.csv", 1, 2)
    inbox.put("b.csv", 3)
    inbox.configure({"chunksize": 2}).run()
    return inbox


@pytest.mark.parametrize(
    ("mode", "settings", "options"),
    [
        ({"chunksize": 2}, {}, {}),
        ({"chunksize": 2}, {}, {"full": True}),
        ({"chunksize": 1}, {}, {}),
        ({"active": False}, {}, {}),
        ({"type": "auto"}, {}, {"full": True}),
        ({"chunksize": 2}, {"types": {"n": "double"}}, {}),
        ({"chunksize": 2}, {"primary_key": "n"}, {}),
        ({"values": ["b.csv"]}, {"source": {"null_values": ["x"]}}, {}),
    ],
)
def test_the_rows_of_a_deleted_file_stay(pair, mode, settings, options):
    pair.delete("a.csv")
    pair.put("b.csv", 4)
    pair.configure(mode, retention_days=0, **settings)

    assert pair.loaded(**options) == pair.loaded(**options) == {"a.csv": [1, 2], "b.csv": [4]}
    assert pair.verify().ok


def test_kept_rows_follow_a_new_column_and_a_wider_type(pair):
    pair.delete("a.csv")
    pair.delete("b.csv")
    pair.run()
    pair.put("c.csv", text="m,n\nx,0.5\n")
    pair.run()

    assert pair.rows("n", "m") == [(0.5, "x"), (1, None), (2, None), (3, None)]


def test_kept_rows_outlive_compaction_by_another_tool(pair):
    pair.put("c.csv", 4)
    pair.run()
    pair.delete("a.csv")
    pair.delta().optimize.compact()
    for path in pair.folder.glob("lake/t/_segments/data/*"):
        path.unlink()

    assert pair.loaded() == {"a.csv": [1, 2], "b.csv": [3], "c.csv": [4]}


def test_losing_the_only_copy_has_to_be_allowed(pair):
    pair.delete("a.csv")
    for path in pair.folder.glob("lake/t/_segments/data/*"):
        path.unlink()

    assert "only copy of the rows of a.csv" in pair.attempt().error
    assert pair.loaded(allow_shrink=True) == {"b.csv": [3]}
    assert not pair.run().changed


def test_a_full_load_does_not_take_out_kept_rows(pair):
    pair.delete("a.csv")
    pair.configure({"type": "lines"})

    assert "would remove 2 rows (n 1 to 2)" in pair.attempt().error
    assert pair.held() == {"a.csv": [1, 2], "b.csv": [3]}


def test_on_delete_remove_takes_rows_out_but_does_not_empty_the_table(pair):
    pair.configure({"chunksize": 2}, on_delete="remove").delete("a.csv")
    assert pair.loaded() == {"b.csv": [3]}

    pair.delete("b.csv")
    assert "--allow-shrink" in pair.attempt().error
    assert pair.loaded(allow_shrink=True) == {}


@pytest.mark.parametrize(
    ("to", "expected"),
    [("c.csv", {"b.csv": [3], "c.csv": [1, 2]}), ("b.csv", {"b.csv": [1, 2]})],
)
def test_a_renamed_file_is_not_loaded_twice(pair, to, expected):
    pair.rename("a.csv", to)

    assert pair.loaded() == expected


def test_a_copy_is_another_file_and_outlives_its_original(pair):
    pair.put("c.csv", 1, 2)
    pair.run()
    pair.delete("a.csv")
    pair.put("c.csv", 1, 2)

    assert pair.loaded() == {"a.csv": [1, 2], "b.csv": [3], "c.csv": [1, 2]}


def test_the_same_bytes_on_a_later_day_are_new_rows(pair):
    pair.delete("a.csv")
    pair.run()
    pair.put("c.csv", 1, 2)

    assert pair.loaded() == {"a.csv": [1, 2], "b.csv": [3], "c.csv": [1, 2]}


def test_a_dropped_file_stays_out_until_it_changes(pair):
    assert execute(["drop", "t", "--file", "inbox/a.csv", "-c", str(pair.file)]) == 0
    pair.put("b.csv", 4)
    assert pair.loaded() == {"b.csv": [4]}
    pair.path("a.csv").touch()

    assert pair.loaded() == pair.loaded() == {"b.csv": [4]}
    assert [(s.source_rows, s.table_rows) for s in pair.verify().segments if s.problem] == [(3, 1)]
    pair.put("a.csv", 5)
    assert pair.loaded() == {"a.csv": [5], "b.csv": [4]}
    with pytest.raises(ConfigError, match=r"Did you mean a\.csv"):
        pair.drop("aa.csv")


def test_a_file_with_no_rows_can_be_dropped(pair):
    pair.put("c.csv")
    pair.run()

    assert pair.drop("c.csv") == 0
    assert pair.loaded() == {"a.csv": [1, 2], "b.csv": [3]}


def test_the_latest_version_replaces_the_others_in_any_order(inbox):
    inbox.configure(source=VERSIONS).put("orders_0314.csv", 1)
    inbox.put("orders_0315.csv", 5)
    inbox.run()
    inbox.delete("orders_0314.csv")
    inbox.put("orders_0314_v10.csv", 10)
    expected = {"orders_0314_v10.csv": [10], "orders_0315.csv": [5]}
    assert inbox.loaded() == expected

    inbox.delete("orders_0314_v10.csv")
    inbox.put("orders_0314_v2.csv", 2)
    assert inbox.loaded() == inbox.loaded(full=True) == expected


def test_a_bad_correction_replaces_nothing_and_an_empty_one_does(inbox):
    inbox.configure(source=VERSIONS).put("orders_1.csv", 1)
    inbox.put("other.csv", 5)
    inbox.run()
    inbox.put("orders_1_v2.csv", text=BROKEN)
    assert "orders_1_v2.csv" in inbox.attempt().error
    assert inbox.held() == {"orders_1.csv": [1], "other.csv": [5]}

    inbox.put("orders_1_v2.csv")
    assert inbox.loaded() == {"other.csv": [5]}
    inbox.delete("orders_1_v2.csv")
    assert inbox.loaded() == {"other.csv": [5]}


def test_dropping_a_correction_brings_back_the_version_before(inbox):
    inbox.configure(source=VERSIONS).put("orders_1.csv", 1)
    inbox.put("orders_1_v2.csv", 2)
    inbox.run()
    inbox.drop("orders_1_v2.csv", allow_shrink=True)

    assert inbox.loaded() == {"orders_1.csv": [1]}


@pytest.mark.parametrize("chunksize", [1, 5])
@pytest.mark.parametrize("undo", ["rewrite", "drop", "delete"])
def test_a_primary_key_keeps_the_latest_row(inbox, chunksize, undo):
    inbox.configure({"chunksize": chunksize}, primary_key="id", on_delete="remove")
    inbox.put("z.csv", text="id,n\n1,10\n2,19\n2,20\n")
    inbox.run()
    inbox.put("a.csv", text="id,n\n1,11\n", at=5)
    assert inbox.loaded() == inbox.loaded(full=True) == {"a.csv": [11], "z.csv": [20]}
    assert read(inbox.run()) == []
    assert inbox.verify().ok

    if undo == "rewrite":
        inbox.put("a.csv", text="id,n\n")
    else:
        getattr(inbox, undo)("a.csv")
    assert inbox.loaded() == {"z.csv": [10, 20]}


def test_a_primary_key_spares_the_rows_of_deleted_files(inbox):
    inbox.configure(primary_key="id").put("a.csv", text="id,n\n1,10\n2,20\n")
    inbox.put("b.csv", text="id,n\n2,21\n3,30\n")
    inbox.run()
    inbox.rename("a.csv", "z.csv")
    inbox.delete("b.csv")
    assert inbox.loaded() == {"z.csv": [10], "b.csv": [21, 30]}

    inbox.configure({"chunksize": 9}, primary_key="id").put("c.csv", text="id,n\n3,31\n")
    assert inbox.loaded(full=True) == {"z.csv": [10], "b.csv": [21], "c.csv": [31]}


def test_a_misspelled_primary_key_is_named(inbox):
    inbox.configure(primary_key="idd").put("a.csv", text="id,n\n1,2\n")

    assert "Did you mean id?" in inbox.attempt().error
