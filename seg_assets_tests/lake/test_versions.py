"""Every version within retention can be opened, and any other is refused by name."""

import os
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pyarrow as pa
import pytest
from deltalake import DeltaTable

from seg_assets.core.errors import ConfigError, LoadError
from seg_assets.lake.commits import ColumnChanges, Origin, Summary
from seg_assets.lake.manifests import ARCHIVES, MANIFESTS
from seg_assets.lake.records import RowChanges
from seg_assets.lake.retention import remove_expired
from seg_assets.lake.table import LakeTable
from seg_assets.lake.versions import TableVersions
from seg_assets_tests.lake.test_table import manifest_of, publish


@pytest.fixture
def table(tmp_path):
    return LakeTable(str(tmp_path), "t")


def grow(table, commits):
    """Version n has n + 1 rows."""
    published = table.published()
    for rows in range(commits):
        publish(table, n=[0] * (rows + 1 + (published.manifest.rows if published else 0)))


def age(table, days):
    for path in Path(table.uri).rglob("*"):
        then = path.stat().st_mtime - days * 86_400
        os.utime(path, (then, then))


def numbers(versions):
    return [commit.version for commit in versions.commits()]


def test_a_long_history_keeps_every_manifest_in_little_room(table):
    wide = manifest_of(table, *(pa.table({"n": [n]}) for n in range(40)))
    for number in range(31):
        [last] = manifest_of(table, pa.table({"n": [0] * (number + 1)})).records
        table.publish(replace(wide, records=(*wide.records[1:], last)), table.published())
    versions = TableVersions(table, 5)

    assert [versions.open(n).manifest.rows for n in range(31)] == list(range(40, 71))
    loose, [archive] = table.store.list(MANIFESTS), table.store.list(ARCHIVES).values()
    assert len(loose) == 11 and archive.size < min(entry.size for entry in loose.values())

    age(table, 4.9)
    assert remove_expired(table, 5) == {}
    age(table, 0.2)
    remove_expired(table, 5)
    assert (len(table.store.list(MANIFESTS)), table.store.list(ARCHIVES)) == (1, {})


@pytest.mark.parametrize("swept", [False, True])
def test_retention_counts_from_when_a_version_was_replaced(table, swept):
    grow(table, 2)
    age(table, 100)
    grow(table, 2)
    age(table, 4.9)
    if swept:
        remove_expired(table, 5)
    versions = TableVersions(table, 5)

    assert (numbers(versions), versions.open(1).manifest.rows) == ([3, 2, 1], 2)
    with pytest.raises(ConfigError, match=r"version 0 of t is past its .* 5 days.* 1 to 3"):
        versions.open(0)
    for number in (-1, 4, 10**30):
        with pytest.raises(ConfigError, match=f"t has no version {number}. It has versions 1 to 3"):
            versions.open(number)


def test_a_longer_retention_brings_back_no_version(table):
    grow(table, 3)
    remove_expired(table, 0)
    versions = TableVersions(table, 5)

    assert numbers(versions) == [2]
    with pytest.raises(ConfigError, match=r"version 1 of t has lost files.*only version 2"):
        versions.open(1)


def test_a_time_gives_the_last_version_up_to_it(table):
    grow(table, 4)
    versions, tick = TableVersions(table, 5), timedelta(microseconds=1)
    *later, first = versions.commits()

    for commit in later:
        found = [versions.open(at).number for at in (commit.at - tick, commit.at)]
        assert found == [commit.version - 1, commit.version]
    assert versions.open(datetime.now(UTC)).number == 3
    with pytest.raises(ConfigError, match=r"does not exist\. The earliest .* is version 0"):
        versions.open(first.at - tick)
    with pytest.raises(ConfigError, match=r"past retention\. The earliest .* is version 3"):
        TableVersions(table, 0).open(first.at)


def test_a_commit_keeps_its_summary(table):
    publish(table, n=[1], gone=[1])
    manifest = manifest_of(table, pa.table({"n": ["1", "2"], "new": [1, 2]}))
    origin, changes = Origin("restore", 7), RowChanges(1, 2, 3)
    table.publish(manifest, table.published(), changes, origin)

    assert [commit.summary for commit in TableVersions(table, 5).commits()] == [
        Summary(
            origin, 2, changes, ColumnChanges(("new",), ("gone",), ("n",), (("bigint", "text"),))
        ),
        Summary(Origin("run"), 1, None, ColumnChanges()),
    ]


def test_commits_that_publish_nothing_are_versions_too(table):
    publish(table, n=[1])
    pieces = (pa.table({"at": [datetime(2024, 1, day)]}) for day in (1, 2))
    table.publish(manifest_of(table, *pieces), table.published())
    DeltaTable(table.uri).optimize.compact()
    versions = TableVersions(table, 5)

    assert [commit.publishes for commit in versions.commits()] == [False, True, False, True]
    assert versions.open(1).manifest == versions.open(0).manifest
    assert versions.open(3).manifest == versions.open(2).manifest
    assert not any(map(versions.foreign_change, range(4)))
    assert [versions.before(number) for number in range(4)] == [None, None, 1, 1]


@pytest.mark.parametrize("damage", [os.unlink, lambda path: os.truncate(path, 10)])
def test_a_version_without_its_manifest_can_still_be_read(table, damage):
    grow(table, 2)
    damage(table.store.locate(min(table.store.list(MANIFESTS))))

    version = TableVersions(table, 5).open(0)

    assert (version.manifest, len(version.live.paths)) == (None, 1)


def test_a_table_with_no_commit_has_no_versions(table):
    with pytest.raises(LoadError, match="t is not published yet"):
        TableVersions(table, 5)
