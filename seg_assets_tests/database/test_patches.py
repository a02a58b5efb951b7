"""Only the changed rows leave the source, and a patch in any doubt gives way to a whole read."""

from collections import Counter
from datetime import timedelta

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seg_assets.lake.differences import differing_files
from seg_assets.lake.table import LakeTable
from seg_assets.loaders.database import bases, patch_job, scans
from seg_assets.sources.database import edits, proof_matching
from seg_assets_tests.database.scenes import DAYS, FIRST, KINDS, before, fetched, loaded, plain

ROWS = 600
MODES = {
    "auto": {"type": "auto"},
    "lines": {"type": "lines", "chunksize": 250},
    "range": {"type": "range", "column": "id", "lower": 0, "upper": 599, "partitions": 4},
    "days": DAYS,
    "values": KINDS,
    "manual": {"type": "manual", "filters": ["id < 100", "id > 400"], "rest": "load"},
}
SCATTERED = (
    "update t set n = n + 1 where id % 100 = 7",
    "delete from t where id % 200 = 9",
    "insert into t select id, day, kind, -1 from t where id = 1",
)


def fill(database, key=""):
    database.execute(f"create table t (id integer {key}, day date, kind varchar(9), n integer)")
    database.insert("t", [(i, FIRST + timedelta(i % 10), "abcd"[i % 4], i) for i in range(ROWS)])


def manifest(sandbox):
    return LakeTable(str(sandbox.folder / "lake"), "t").published().manifest


def proof_files(sandbox):
    return list(sandbox.folder.glob("lake/t/_segments/data/*.proofs"))


@pytest.fixture
def small(sqlite, sandbox):
    fill(sqlite)
    return sandbox.define(sqlite, MODES["range"])


@pytest.mark.parametrize("mode", MODES)
def test_only_changed_rows_are_fetched_in_every_mode(database, sandbox, clock, mode):
    clock("2024-01-10 12:00")
    fill(database)
    sandbox.define(database, MODES[mode]).run()

    for _ in range(2):  # the second patches a patched file
        database.execute(*SCATTERED)
        # Where a proof is a hash of the values, an exact duplicate is fetched with its twins.
        assert 7 <= fetched(sandbox) <= 10
        assert loaded(sandbox) == plain(database)
    assert sandbox.run().count("read") == 0
    assert sandbox.verify().ok


@pytest.mark.parametrize("segmentation", [{"type": "auto"}, MODES["lines"], MODES["range"]])
@pytest.mark.parametrize(
    "source",
    [{"table": "v"}, {"query": "select t.*, 1 as one from t where id >= 0 or n is null -- all"}],
)
def test_views_and_queries_are_patched(database, sandbox, source, segmentation):
    fill(database, "primary key")
    database.execute("create view v as select * from t")
    sandbox.define(database, segmentation, source=source).run()
    database.execute(*SCATTERED[:2])

    assert fetched(sandbox) == 6
    assert loaded(sandbox) == plain(database)
    assert sandbox.run().count("read") == 0 and sandbox.verify().ok


@pytest.mark.parametrize(
    "segmentation",
    [MODES["lines"], {"type": "range", "column": "id", "partitions": 4, "balance": "rows"}],
)
def test_rows_that_a_new_cut_moves_come_from_the_lake(database, sandbox, segmentation):
    fill(database, "primary key")
    sandbox.define(database, segmentation).run()
    database.execute("delete from t where id < 160", SCATTERED[0])

    assert fetched(sandbox) == 4
    assert loaded(sandbox) == plain(database) and sandbox.verify().ok


def test_workers_patch_too(database, sandbox):
    fill(database, "primary key")
    sandbox.define(database, MODES["range"]).run(workers=2)
    database.execute(*SCATTERED[:2], "update t set id = 409 where id = 2")

    assert fetched(sandbox, workers=2) == 7
    assert loaded(sandbox) == plain(database)


def test_a_write_during_the_patch_is_not_in_it(database, sandbox, monkeypatch):
    if database.engine == "sqlite":
        database.execute("pragma journal_mode = wal")
    fill(database, "primary key")
    sandbox.define(database, MODES["range"]).run()
    database.execute(*SCATTERED[:2])
    expected = plain(database)
    before(monkeypatch, lambda: database.execute("update t set n = 0 where id % 100 = 8"))

    assert fetched(sandbox, workers=2) < 30
    assert loaded(sandbox) == expected


def test_a_segment_that_mostly_changed_is_read_whole(small, sqlite):
    small.run()
    sqlite.execute("update t set n = -1 where id < 100 or id = 500")

    assert fetched(small) == 150 + 1


@pytest.fixture
def tried(monkeypatch):
    """The segments for which a patch was tried."""
    indexes, run = [], patch_job.PatchJob.run
    monkeypatch.setattr(
        patch_job.PatchJob,
        "run",
        lambda job, progress: indexes.extend(job.bases) or run(job, progress),
    )
    return indexes


def test_patches_are_given_up_when_the_first_are_all_in_vain(sqlite, sandbox, tried, monkeypatch):
    fill(sqlite, "primary key")
    monkeypatch.setattr(scans, "_SMALL_ROWS", 1)
    sandbox.define(sqlite, {**MODES["range"], "partitions": 20}).run()
    sqlite.execute("update t set n = n + 1")

    assert fetched(sandbox) == ROWS
    assert 4 <= len(tried) < 10
    assert loaded(sandbox) == plain(sqlite)


def test_segments_by_which_a_table_has_grown_are_read_whole_at_once(postgres, sandbox, tried):
    postgres.execute("create table t as select generate_series(1, 40000) id")
    sandbox.define(postgres).run()
    postgres.execute("insert into t select generate_series(40001, 200000)")

    assert sandbox.run().count("read") > 4
    assert len(tried) <= 1


def test_a_segment_past_the_limit_is_read_whole(small, sqlite, monkeypatch):
    small.run()
    monkeypatch.setattr(bases, "MOST_PROVED_ROWS", 149)
    sqlite.execute("update t set n = -1 where id = 500")

    assert fetched(small) == 150


@pytest.mark.parametrize(
    "harm",
    [
        lambda path: path.unlink(),
        lambda path: path.write_bytes(b"short"),
        lambda path: path.write_bytes(bytes(path.stat().st_size)),
    ],
)
def test_lost_proofs_cost_one_whole_read(small, sqlite, harm):
    small.run()
    for path in proof_files(small):
        harm(path)

    for expected in (150, 1):
        sqlite.execute("update t set n = n + 1 where id = 500")
        assert fetched(small) == expected
        assert loaded(small) == plain(sqlite)


def test_a_flipped_bit_in_the_old_file_is_not_carried_over(small, sqlite):
    small.run()
    path = small.folder / "lake/t" / manifest(small).records[0].data_file.path
    chunk = pq.read_metadata(path).row_group(0).column(3)
    data = bytearray(path.read_bytes())
    data[chunk.data_page_offset + chunk.total_compressed_size - 6] ^= 2
    path.write_bytes(data)
    sqlite.execute("update t set n = -1 where id = 5")

    small.run()

    assert loaded(small) == plain(sqlite) and small.verify().ok


def test_a_change_that_short_prefixes_miss_is_found_by_whole_proofs(small, sqlite, monkeypatch):
    small.run()
    real = proof_matching.match

    def blind(proofs, listed, bits):
        return real(proofs, proof_matching.prefixes_of(proofs, 32) if bits == 32 else listed, bits)

    monkeypatch.setattr(edits, "match", blind)
    sqlite.execute("update t set n = -1 where id = 5")

    assert fetched(small) == 1
    assert loaded(small) == plain(sqlite)


def test_many_changes_are_matched_by_whole_proofs(database, sandbox, monkeypatch):
    fill(database)
    sandbox.define(database, MODES["range"]).run()
    monkeypatch.setattr(proof_matching, "_ACCEPTED_MISS_RATE", 0)
    database.execute(*SCATTERED[:2])

    assert fetched(sandbox) == 6
    assert loaded(sandbox) == plain(database)


def test_a_table_that_was_rewritten_in_another_order_is_patched_again(postgres, sandbox):
    fill(postgres)
    sandbox.define(postgres).run()
    postgres.execute("create index reversed on t (id desc)", "cluster t using reversed")
    assert not sandbox.run().changed

    postgres.execute(*SCATTERED[:2])

    assert fetched(sandbox) == 6
    assert loaded(sandbox) == plain(postgres) and sandbox.verify().ok


def test_an_update_that_changes_nothing_commits_nothing(postgres, sandbox):
    fill(postgres)
    sandbox.define(postgres).run()
    postgres.execute("update t set n = n where id % 100 = 7")
    assert not sandbox.run().changed

    postgres.execute(*SCATTERED[:2])

    assert fetched(sandbox) == 6
    assert loaded(sandbox) == plain(postgres)


def test_a_transaction_that_commits_after_a_run_is_in_the_next(postgres, sandbox):
    fill(postgres)
    sandbox.define(postgres).run()
    late = postgres.connect()
    late.cursor().execute("begin; update t set n = -1 where id = 3")
    postgres.execute("update t set n = -2 where id = 4")
    assert fetched(sandbox) == 1

    late.cursor().execute("commit")
    late.close()

    assert fetched(sandbox) == 1
    assert loaded(sandbox) == plain(postgres)


def test_a_query_with_random_values_is_read_whole(postgres, sandbox):
    fill(postgres)
    sandbox.define(postgres, source={"query": "select id, random() from t"}).run()

    assert fetched(sandbox) == ROWS


def test_a_deleted_value_leaves_the_new_files_dictionary(sqlite, sandbox):
    sqlite.execute("create table t (id integer primary key, word text)")
    sqlite.insert("t", [(0, "secret"), *((i, None if i % 9 else "usual") for i in range(1, 5000))])
    sandbox.define(sqlite).run()
    sqlite.execute("delete from t where id = 0", "insert into t values (-1, 'novel')")

    assert fetched(sandbox) == 1

    [record] = manifest(sandbox).records
    table = pq.read_table(
        sandbox.folder / "lake/t" / record.data_file.path, read_dictionary=["word"]
    )
    assert sorted(table["word"].chunk(0).dictionary.to_pylist()) == ["novel", "usual"]
    assert record.data_file.profile["word"][1:] == ["novel", "usual"]
    assert sandbox.verify().ok


@pytest.fixture
def patched(small, sqlite, monkeypatch):
    """The manifests before and after a patch of several segments in one scan."""
    monkeypatch.setattr(patch_job, "_FEWEST_ROWS_FOR_PATCH_FILES", 0)
    small.run()
    old = manifest(small)
    sqlite.execute(*SCATTERED)
    small.run()
    return old, manifest(small)


def test_the_changed_rows_stand_in_for_the_patched_files(patched):
    old, new = patched

    def rows(before, after):
        return [sum(file.rows for file in side) for side in differing_files(before, after)]

    assert rows(old.records, new.records) == [9, 7]
    # The patch has the rows of all four, so it cannot stand in for three.
    assert rows(old.records[1:], new.records[1:]) == [450, 448]


def test_a_patch_goes_when_its_retention_ends(patched, small, sqlite):
    assert sum(bool(record.data_file.patch) for record in patched[1].records) == 4
    assert small.run() and manifest(small).all_paths == patched[1].all_paths

    small.define(sqlite, MODES["range"], retention_days=0).run()

    left = {f"_segments/data/{p.name}" for p in small.folder.glob("lake/t/_segments/data/*")}
    assert not any(record.data_file.patch for record in manifest(small).records)
    assert left == manifest(small).all_paths


PROOFS = st.lists(st.tuples(st.integers(0, 9), st.integers(0, 2)), max_size=30).map(
    lambda pairs: np.array([high * 2**60 + low for high, low in pairs], np.uint64)
)


@given(ours=PROOFS, theirs=PROOFS, bits=st.sampled_from([32, 64]))
def test_kept_and_wanted_rows_have_the_sources_prefixes(ours, theirs, bits):
    listed = proof_matching.prefixes_of(theirs, bits)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(proof_matching, "_ROWS_AT_ONCE", 4)
        matching = proof_matching.match(ours, listed, bits)

    result = np.concatenate([ours[~matching.stale], theirs[matching.is_wanted(theirs)]])
    assert Counter(proof_matching.prefixes_of(result, bits)) == Counter(listed)
    assert matching.wanted_rows == matching.is_wanted(theirs).sum()
    settled = Counter(proof_matching.prefixes_of(ours, bits)).items() & Counter(listed).items()
    assert not {prefix for prefix, _ in settled} & set(matching.wanted)
