"""Each message is loaded once, whatever happens to the topic, the lake or the run."""

import subprocess
import sys
from contextlib import closing
from itertools import pairwise

import pytest
from confluent_kafka import KafkaError

from seg_assets.commands.plan import pending_changes
from seg_assets.core.errors import ConfigError
from seg_assets.lake.records import DataFile
from seg_assets.lake.table import LakeTable
from seg_assets.loaders.kafka import read, segments
from seg_assets.loaders.kafka.access import topic_of
from seg_assets_tests.database.scenes import before
from seg_assets_tests.kafka.cluster import Cluster
from seg_assets_tests.kafka.conftest import numbered, numbers

FIRST = "p000-000000000000"
IMPATIENT = {"socket.timeout.ms": 500}


def data_files(box):
    return sorted((box.folder / "lake/t/_segments/data").iterdir())


def test_each_run_adds_what_is_new(cluster, define):
    box = define()
    cluster.send(*numbered(1, 2))
    cluster.send(*numbered(3), partition=1)
    assert box.run().rows == 3
    assert not box.run().changed
    cluster.send(*numbered(4))

    report = box.run()

    assert [(s.key, s.outcome) for s in report.segments] == [
        (FIRST, "read"),
        ("p001-000000000000", "unchanged"),
    ]
    assert box.rows("n", "_partition", "_offset") == [(1, 0, 0), (2, 0, 1), (3, 1, 0), (4, 0, 2)]
    assert box.verify().ok


def test_latest_is_fixed_by_a_first_run_with_no_messages(cluster, define):
    box = define({"start": "latest"})
    cluster.send(*numbered(1))
    assert pending_changes(box.project, "t")[1]
    assert box.run().rows == 0
    assert not pending_changes(box.project, "t")[1]
    cluster.send(*numbered(2))
    cluster.send(*numbered(3), partition=1)

    box.run()

    assert numbers(box) == [2, 3]


def test_start_takes_offsets_that_the_topic_has(cluster, define):
    cluster.send(*numbered(1, 2, 3))
    cluster.send(*numbered(4), partition=1)
    assert (
        "has offsets 0 to 3 in partition 0, and no 9" in define({"start": {0: 9}}).attempt().error
    )
    assert "and no 5" in define({"start": {5: 0}}).attempt().error

    (box := define({"start": {0: 2}})).run()

    assert numbers(box) == [3, 4]


def test_a_new_partition_is_read_from_its_start(cluster, define, monkeypatch):
    box = define({"start": "latest"})
    cluster.send(*numbered(1), partition=1)
    kind = type(topic_of(box.project.tables["t"].source, box.project.connection("t"), {}))
    extent = kind.extent

    def narrower(topic):
        found = extent(topic)
        del found[1]
        return found

    with monkeypatch.context() as patch:  # the mock cannot add a partition
        patch.setattr(kind, "extent", narrower)
        box.run()
    box.run()

    assert numbers(box) == [1]


def test_the_read_ends_where_offsets_are_no_messages(cluster, define):
    box = define(kafka={"check.crcs": False})  # the mock gives its markers no checksum
    producer = cluster.producer(**{"transactional.id": "writer"})
    producer.init_transactions(30)
    for values in ([b'{"n":1}', b'{"n":2}'], [b'{"n":3}']):
        producer.begin_transaction()
        for value in values:
            producer.produce("events", value, partition=0)
        producer.commit_transaction(30)

    box.run()

    assert box.rows("n", "_offset") == [(1, 0), (2, 1), (3, 3)]
    assert not pending_changes(box.project, "t")[1]
    assert box.verify().ok


def test_a_gap_is_named_and_skipped_only_on_request(cluster, define):
    box = define()
    cluster.send(*numbered(1, 2))
    box.run()
    cluster.send(*numbered(3))
    cluster.overflow()
    gap = f"dropped offsets 2 to {cluster.first_offset() - 1} of partition 0"

    assert gap in box.attempt().error
    assert pending_changes(box.project, "t")[1]
    assert gap in box.plan(allow_shrink=True).warnings[0]
    box.run(allow_shrink=True)
    cluster.send(*numbered(4))
    box.run()
    assert numbers(box) == [1, 2, 4]
    assert box.verify().ok


@pytest.mark.parametrize(
    ("sent", "cause"), [((7,), "ends at offset 1"), ((7, 8, 9), "has other messages")]
)
def test_a_topic_that_was_made_anew_is_noticed(cluster, define, sent, cause):
    cluster.send(*numbered(1, 2))
    define().run()
    with closing(Cluster().create()) as other:
        other.send(*numbered(*sent))
        box = define(url=other.url)

        assert cause in box.attempt().error
        assert not box.verify().ok
        box.run(allow_shrink=True)
        box.run(full=True)
        assert numbers(box) == [1, 2, *sent]
        assert box.verify().ok


def test_offsets_are_not_applied_to_another_topic(cluster, define):
    cluster.send(*numbered(1))
    cluster.create("other").send(*numbered(2, 3), topic="other")
    define().run()
    box = define({"topic": "other"})

    assert "was read from topic events" in box.attempt().error
    box.run(allow_shrink=True)
    assert numbers(box) == [1, 2, 3]


def test_a_broker_that_is_down_fails_the_run_and_loses_nothing(cluster, define):
    box = define(kafka=IMPATIENT, retries=1)
    cluster.send(*numbered(1))
    cluster.set_up(False)
    error = box.attempt().error
    assert cluster.address in error and "It failed 2 times" in error
    cluster.set_up(True)
    assert define().run().rows == 1


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        (KafkaError.NOT_LEADER_FOR_PARTITION, "sent nothing from offset 0"),
        (KafkaError.TOPIC_AUTHORIZATION_FAILED, "what its user may read"),
        (KafkaError.OFFSET_OUT_OF_RANGE, "lost messages while they were read"),
    ],
)
def test_a_read_that_is_cut_short_is_no_end_of_data(cluster, define, code, cause):
    box = define(kafka={"socket.timeout.ms": 1500}, retries=0)
    cluster.send(*numbered(1))
    cluster.refuse_fetches(code, times=1000)

    report = box.attempt()

    assert cause in report.error
    assert (report.published, report.count("failed")) == (False, 1)


@pytest.mark.parametrize(
    "point",
    ["writer.SegmentSink.close", "table.LakeTable._commit", "state.State.compact_journal"],
)
def test_a_kill_neither_loses_nor_repeats_a_message(cluster, define, point):
    box = define()
    cluster.send(*numbered(1))
    box.run()
    cluster.send(*numbered(2))
    cluster.send(*numbered(3), partition=1)
    program = (
        "import os, seg_assets; from seg_assets.lake import state, table, writer\n"
        f"{point} = lambda *_, **__: os.kill(os.getpid(), 9)\n"
        "seg_assets.run(config='segments.yaml')"
    )
    assert subprocess.run([sys.executable, "-c", program], cwd=box.folder).returncode == -9
    cluster.send(*numbered(4))

    box.run()

    assert numbers(box) == [1, 2, 3, 4]


@pytest.mark.parametrize("published", [False, True])
def test_the_slower_of_two_runs_is_refused(cluster, define, published, monkeypatch):
    box = define(retries=0)
    if published:
        box.run()
    cluster.send(*numbered(1))
    before(monkeypatch, box.run, LakeTable, "publish")

    assert "another run published t first" in box.attempt().error

    cluster.send(*numbered(2))
    box.run()
    assert numbers(box) == [1, 2]


def test_a_full_run_keeps_what_only_the_lake_has(cluster, define):
    box = define()
    cluster.send(*numbered(1, 2))
    box.run()
    for _ in range(2):
        cluster.send(*[{"padding": "x" * 900_000}] * 4)
        box.run()
    assert cluster.first_offset() > 2
    before = box.rows()

    assert box.run(full=True).count("read") == len(box.plan().keys)
    assert box.rows() == before


def test_a_lost_file_is_read_again_if_the_topic_has_all_of_it(cluster, define):
    box = define()
    cluster.send(*numbered(1, 2))
    box.run()
    data_files(box)[0].unlink()
    assert not box.verify().ok
    box.run()
    assert numbers(box) == [1, 2]
    cluster.send(*[{"padding": "x" * 900_000}] * 4)
    box.run()
    cluster.send(*[{"padding": "x" * 900_000}] * 4)
    for file in data_files(box):
        file.unlink()

    assert "of its 6 messages left" in box.attempt().error
    assert box.run(allow_shrink=True).rows == 10 - cluster.first_offset()


def test_rows_outlive_another_tool_and_the_topic(cluster, define):
    box = define()
    cluster.send(*numbered(1, 2))
    cluster.send(*numbered(3), partition=1)
    box.run()
    box.delta().optimize.compact()
    box.delta().vacuum(0, dry_run=False, enforce_retention_duration=False)
    for file in data_files(box):
        file.unlink()
    cluster.overflow()

    box.run(allow_shrink=True)

    assert numbers(box) == [1, 2, 3]
    assert box.verify().ok


def test_picked_segments_wait_for_a_merge(cluster, define):
    box = define()
    cluster.send(*numbered(1))
    box.run()
    cluster.send(*numbered(2))
    cluster.send(*numbered(9), partition=1)

    report = box.run(picked={"t": [FIRST]}, stage_only=frozenset("t"))
    assert (report.published, report.count("read"), numbers(box)) == (False, 1, [1])
    cluster.send(*numbered(3))
    box.run(waiting_only=True)
    assert numbers(box) == [1, 2]
    box.run()
    assert numbers(box) == [1, 2, 3, 9]


def test_workers_load_long_partitions_in_several_segments(cluster, define, monkeypatch):
    monkeypatch.setattr(read, "WORTH_PROCESSES", 0)
    monkeypatch.setattr(segments, "MOST_OFFSETS", 1000)
    box = define()
    cluster.send(*numbered(*range(2500)))
    cluster.send(*numbered(*range(2500, 3000)), {"n": 0.5}, partition=1)

    assert len(box.run(workers=2).segments) == 4
    assert numbers(box) == sorted([*range(3000), 0.5])
    assert box.verify().ok


def test_a_year_of_small_runs_leaves_few_files_and_rewrites_little():
    held, rewritten, runs, each, row_bytes = [], 0, 100_000, 500, 50
    for start in range(0, runs * each, each):
        *held, last = segments.extended(held, segments.TopicSegment(0, 0, start, start + each), ())
        rewritten += last.rows
        data_file = DataFile((), last.rows, size=last.rows * row_bytes)
        held.append(segments.TopicSegment(0, 0, last.start, last.stop, (data_file,)))

    assert all(a.stop == b.start for a, b in pairwise(held))
    assert len(held) <= runs * each * row_bytes / segments.LARGE_BYTES + 7
    assert rewritten * row_bytes / runs < segments.SMALL_BYTES


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"primary_key": "n"}, "takes no `primary_key`"),
        ({"types": {"_offset": "text"}}, "is fixed"),
        ({"source": {"topic": "event"}}, "Did you mean events?"),
        ({"source": {"topic": "^ev.*"}}, "not a valid name for a topic"),
        ({"url": "kafka://me:hunter2@127.0.0.1:1"}, "needs a `url` such as"),
        ({"kafka": {"sasl.pasword": "hunter2"}}, "sasl.pasword"),
    ],
)
def test_mistakes_are_named(define, settings, cause):
    report = define(**settings).attempt()

    assert report.misconfigured
    assert cause in report.error and "hunter2" not in report.error


@pytest.mark.parametrize("name", ["isolation.level", "topic.auto.offset.reset"])
def test_exactness_cannot_be_turned_off(define, name):
    with pytest.raises(ConfigError, match=f"sets {name} itself"):
        define(kafka={name: "latest"}).project.select()


def test_secrets_are_filled_in_late_and_never_shown(define, monkeypatch):
    project = define(kafka={"sasl.password": "${WORD}", "ssl.key.password": "in-the-file"}).project
    monkeypatch.setenv("WORD", "correct-horse")

    topic = topic_of(project.tables["t"].source, project.connection("t"), project.environment)

    assert topic.config["sasl.password"] == "correct-horse"
    assert topic.config["isolation.level"] == "read_committed"
    assert "in-the-file" not in repr(project) + repr(topic)
    assert str(ConfigError("correct-horse")) == "***"


@pytest.mark.parametrize("group", [None, "lake-readers"])
def test_a_refused_consumer_group_is_named_with_its_setting(cluster, define, group):
    box = define(kafka={"group.id": group} if group else {})
    cluster.send(*numbered(1))
    cluster.refuse_groups(KafkaError.GROUP_AUTHORIZATION_FAILED, times=1000)
    # The client looks the group up in the background, and a read that ends first succeeds.
    cluster.refuse_fetches(KafkaError.NOT_LEADER_FOR_PARTITION, times=1000)

    error = box.attempt().error

    assert f"consumer group {group or 'seg-assets'}," in error and "`group.id`" in error
