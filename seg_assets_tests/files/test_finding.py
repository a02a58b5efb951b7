"""Which files a table takes, when they count as whole, and which bucket each is in."""

import os
import time

import pytest

from seg_assets.commands.plan import pending_changes
from seg_assets.modes.files import Files
from seg_assets.runtime.control import RunControl
from seg_assets.sources.files.folders.local import LocalFolder
from seg_assets.sources.files.names import value_matcher
from seg_assets_tests.files.inbox import Inbox, numbers, read


@pytest.fixture
def inbox(tmp_path):
    return Inbox(tmp_path).configure()


LINES = {"type": "lines", "chunksize": 2}
NAMES = ["a.csv", "ab.csv", "ba.csv", "a (1).csv", "a 1.csv", "o_1.csv", "o_1-2.csv", "o_1.csv.bak"]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("a.csv", ["a.csv"]),
        ("a (1).csv", ["a (1).csv"]),
        ("a (1)*.csv", ["a (1).csv"]),
        ("a.*", ["a.csv", "ab.csv", "a (1).csv", "a 1.csv"]),
        ("o_*.csv", ["o_1.csv", "o_1-2.csv"]),
        ("o_[0-9]*.csv", ["o_1.csv", "o_1-2.csv"]),
        ("o_[0-9]+.csv", ["o_1.csv"]),
        ("o_[0-9]{1}.csv", ["o_1.csv"]),
        (r"o_\d*\.csv", ["o_1.csv"]),
        ("(ab|ba).csv", ["ab.csv", "ba.csv"]),
        ("a(b)?.csv", ["a.csv", "ab.csv"]),
        ("?a.csv", ["ba.csv"]),
        ("a", []),
    ],
)
def test_a_value_means_what_its_author_means(value, expected):
    assert list(filter(value_matcher([value]), NAMES)) == expected


@pytest.mark.parametrize(
    ("path", "values", "expected"),
    [
        ("inbox", [], ["a.csv", "x/b.csv", "x/y/c.csv"]),
        ("inbox/*.csv", [], ["a.csv"]),
        ("inbox/*/*.csv", [], ["x/b.csv"]),
        ("inbox/**/*.csv", [], ["a.csv", "x/b.csv", "x/y/c.csv"]),
        ("inbox/x/b.csv", [], ["b.csv"]),
        ("inbox/", ["b.*", "a.csv"], ["a.csv", "x/b.csv"]),
    ],
)
def test_a_path_is_a_file_a_folder_or_a_glob(inbox, path, values, expected):
    for name in ("a.csv", "x/b.csv", "x/y/c.csv", ".d.csv", "e.csv.part", "_SUCCESS", "f.pdf"):
        inbox.put(name, 1)
    inbox.configure({"values": values}, source={"path": path})

    assert list(inbox.loaded()) == expected


def test_the_lake_is_not_a_source_of_its_own_table(inbox):
    inbox.configure(source={"path": "."}).put("a.csv", 1)

    assert inbox.loaded() == inbox.loaded() == {"inbox/a.csv": [1]}


def test_a_column_named_like_ours_is_never_overwritten(inbox):
    inbox.put("a.csv", text="n,_file\n1,x\n")
    inbox.put("b.csv", 2)

    assert "a.csv" in inbox.attempt().error
    assert inbox.held() == {"b.csv": [2]}


def test_no_file_and_no_folder_are_errors_that_name_the_path(inbox):
    assert "no file matches inbox/" in inbox.attempt().error
    inbox.configure(source={"path": "inbx/"})
    assert "inbx: No such file or directory" in inbox.attempt().error


def test_odd_names_are_loaded_and_dropped(inbox):
    names = [
        'o\'b "q".csv',
        "a|b,[1]*.csv",
        "é 日本.csv",
        "100%.csv",
        "a\nb.csv",
        "n" * 240 + ".csv",
    ]
    for n, name in enumerate(names):
        inbox.put(name, n)
    inbox.put(os.fsdecode(b"caf\xe9.csv"), 9)

    assert inbox.loaded() == {r"caf\xe9.csv": [9]} | {name: [n] for n, name in enumerate(names)}
    assert inbox.drop(*names) == len(names)
    assert inbox.loaded() == {r"caf\xe9.csv": [9]}


@pytest.mark.parametrize("at", [1_000_000, 5])
def test_a_new_file_is_loaded_whatever_its_time(inbox, at):
    inbox.put("p.csv", 1, at=1_000_000)
    inbox.run()
    inbox.put("q.csv", 2, at=at)
    inbox.put("p.csv", 3, at=1_000_000)

    assert inbox.loaded() == {"p.csv": [3], "q.csv": [2]}


def test_a_new_file_is_the_only_one_read(inbox, monkeypatch):
    inbox.configure({"chunksize": 3})
    for n in range(4):
        inbox.put(f"{n}.csv", n)
    inbox.run()
    inbox.put("4.csv", 4)
    opened, fetched = set(), LocalFolder.fetched
    monkeypatch.setattr(LocalFolder, "fetched", lambda s, f: opened.add(f.name) or fetched(s, f))

    assert [(s.key, s.read) for s in inbox.plan().segments] == [
        ("0.csv +", False),
        ("3.csv +", True),
    ]
    assert opened == set()
    assert read(inbox.run()) == ["3.csv +"]
    assert opened == {"4.csv"}
    assert not inbox.run().changed


def test_a_file_stays_in_its_bucket(inbox):
    inbox.configure({"chunksize": 2}, on_delete="remove")
    for name in "bcde":
        inbox.put(f"{name}.csv", ord(name))
    inbox.run()
    inbox.delete("b.csv")
    inbox.put("a.csv", 1)

    assert {s.key: s.filter for s in inbox.run().segments} == {
        "b.csv +": "c.csv",
        "d.csv +": "d.csv, e.csv",
        "a.csv +": "a.csv",
    }


@pytest.mark.parametrize(("files", "reason"), [(3, "files left it"), (251, "the settings changed")])
def test_a_large_bucket_is_split_from_its_files_and_a_small_one_in_the_lake(inbox, files, reason):
    for n in range(files):
        inbox.put(f"{n}.csv", n)
    inbox.configure({"active": False}).run(workers=1)
    report = inbox.configure({"chunksize": 2}).run(workers=1)

    assert all(segment.reason.startswith(reason) for segment in report.segments)
    assert inbox.held() == {f"{n}.csv": [n] for n in range(files)}


@pytest.mark.parametrize("at_once", [20_000, 100])
def test_auto_keeps_buckets_in_the_hundreds(at_once):
    mode, buckets, sizes = Files(chunksize="auto"), {}, {}
    for start in range(0, 20_000, at_once):
        new = [f"{n}.csv" for n in range(start, start + at_once)]
        sizes |= dict.fromkeys(new, 1_000)
        mode.place(buckets, sizes, new)

    assert 100 <= len(buckets) < 1_000
    assert [name for names in buckets.values() for name in names] == list(sizes)


@pytest.mark.parametrize(
    ("path", "strategy", "columns"),
    [("inbox/a.csv", "lines", ["n"]), ("inbox/", "files", ["n", "_file"])],
)
def test_auto_splits_one_file_by_lines_and_a_folder_by_files(inbox, path, strategy, columns):
    inbox.put("a.csv", 1)
    inbox.configure({"type": "auto"}, source={"path": path}).run()

    assert (inbox.plan().strategy, inbox.table().column_names) == (strategy, columns)


@pytest.fixture
def slow_writer(inbox, monkeypatch):
    """Each time that a run waits, a.csv gains the next of the returned rows, if there is one."""
    rows = []

    def sleep(self, seconds):
        if seconds and rows:
            with inbox.path("a.csv").open("a") as file:
                file.write(f"{rows.pop(0)}\n")

    monkeypatch.setattr(RunControl, "sleep", sleep)
    inbox.configure(source={"settle_seconds": 600})
    inbox.put("a.csv", 0)
    return rows


def test_a_plain_run_waits_for_a_file_to_settle(inbox, slow_writer):
    slow_writer += [1, 2]

    assert inbox.loaded() == {"a.csv": [0, 1, 2]}


def test_a_file_that_never_settles_fails_and_is_news_once_it_has(inbox, slow_writer, monkeypatch):
    slow_writer += range(1, 100)
    inbox.put("b.csv", 7, at=5)

    assert "a.csv: it is still being written" in inbox.attempt().error
    assert inbox.held() == {"b.csv": [7]}
    later = time.time() + 601
    monkeypatch.setattr(time, "time", lambda: later)
    assert [word.split()[0] for word in pending_changes(inbox.project, "t")[1]] == ["a.csv"]


def test_settled_only_leaves_a_growing_file_for_later(inbox, slow_writer):
    slow_writer += [1, 2]

    assert not inbox.run(settled_only=True).published
    inbox.put("b.csv", 7, at=5)
    assert inbox.loaded(settled_only=True) == {"b.csv": [7]}
    assert inbox.loaded(settled_only=True) == {"a.csv": [0, 1, 2], "b.csv": [7]}


@pytest.mark.parametrize(("mode", "moment"), [({}, 1), (LINES, 1), (LINES, 3)])
def test_a_file_that_changes_while_it_is_read_gives_one_whole_version(
    inbox, monkeypatch, mode, moment
):
    inbox.configure(mode)
    inbox.put("a.csv", 1, 2, 3)
    calls = []

    def check(self, file, check=LocalFolder.check):
        calls.append(file)
        if len(calls) == moment:
            inbox.put("a.csv", text=numbers(4, 5, 6, 7))
        check(self, file)

    monkeypatch.setattr(LocalFolder, "check", check)
    monkeypatch.setattr(RunControl, "sleep", lambda *_: None)
    inbox.run()

    assert inbox.rows("n") == [(4,), (5,), (6,), (7,)]


def test_twenty_thousand_new_files_are_all_news(inbox):
    inbox.configure({"type": "auto"})
    for n in range(20_000):
        inbox.path(f"{n}.csv").touch()
    keys, changes = pending_changes(inbox.project, "t")

    assert (len(keys), len(changes)) == (100, 20_000)
