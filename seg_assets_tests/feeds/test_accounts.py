from datetime import UTC, date, datetime, timedelta

import pytest
from deltalake import DeltaTable
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from seg_assets.commands.drop import drop_accounts, drop_dates
from seg_assets.commands.plan import pending_changes
from seg_assets.commands.status import status
from seg_assets.core.errors import ConfigError, LoadError
from seg_assets_tests.projects import Sandbox

TODAY = datetime.now(UTC).date()
DAYS = [TODAY - timedelta(days=back) for back in range(5, -1, -1)]
WINDOWS = {"type": "workflow_dates", "start": DAYS[0]}


class Service:
    """Each account has one row, with the number that the test gives it."""

    def __init__(self, **numbers):
        self.numbers, self.broken = numbers, set()

    def read(self, segment):
        name = segment.account.name
        if name in self.broken or (name, segment.first_day) in self.broken:
            raise PermissionError("the token has expired")
        return {"n": [self.numbers[name]]} | ({"day": [segment.first_day]} if segment.start else {})

    def define(self, feed, mode=None, **more):
        return feed.define(self.read, mode, accounts=lambda: list(self.numbers), **more)


def buckets(size):
    return {"type": "accounts", "chunksize": size}


@pytest.mark.parametrize("size", [1, 2, 1000])
def test_a_failed_account_keeps_its_rows_and_is_read_again_alone(feed, size):
    service = Service(a=1, b=2, c=3)
    sandbox = service.define(feed, buckets(size))
    sandbox.run()
    service.numbers, service.broken = {"a": 10, "b": 20, "c": 30}, {"b"}

    report = sandbox.attempt()

    assert report.published and report.count("failed") == 1
    assert "account b:" in report.error and "the token has expired" in report.error
    assert sandbox.rows("_account", "n") == [("a", 10), ("b", 2), ("c", 30)]
    assert [s.state for s in status(sandbox.project)[0].segments].count("failed") == 1
    service.broken, _ = set(), feed.asked()
    sandbox.run(failed=True)
    assert feed.asked() == ["b"]
    assert sandbox.rows("_account", "n") == [("a", 10), ("b", 20), ("c", 30)]
    assert {s.state for s in status(sandbox.project)[0].segments} == {"published"}


def test_nothing_is_published_while_every_account_fails(feed):
    service = Service(a=1)
    service.broken = {"a"}
    sandbox = service.define(feed)
    assert not sandbox.attempt().published

    service.broken = set()
    sandbox.run(failed=True)

    assert sandbox.rows() == [(1, "a")]


def test_a_short_or_failed_listing_removes_no_rows(feed):
    service = Service(a=1, b=2, c=3)
    sandbox = service.define(feed, buckets(2))
    sandbox.run()

    service.numbers = {"b": 20}
    sandbox.run(full=True)
    assert "a, c" in sandbox.plan().warnings[0]
    service.numbers = None
    assert "cannot list the accounts of c" in sandbox.attempt().error
    service.numbers = {"d": 4}
    service.define(feed, buckets(1)).run()

    assert sandbox.rows("_account", "n") == [("a", 1), ("b", 20), ("c", 3), ("d", 4)]
    assert sandbox.plan().keys == ("a", "b", "c", "d")


def test_an_account_that_is_gone_can_be_removed_or_dropped(feed):
    service = Service(a=1, b=2, c=3)
    sandbox = service.define(feed, buckets(2))
    sandbox.run()
    service.numbers = {"c": 3}

    assert drop_accounts(sandbox.project, "t", ["a"]) == 1
    assert sandbox.rows("_account") == [("b",), ("c",)]
    with pytest.raises(ConfigError, match=r"no rows of bb\. Did you mean b"):
        drop_accounts(sandbox.project, "t", ["bb"])
    service.define(feed, buckets(2), on_delete="remove").run()
    assert sandbox.rows("_account") == [("c",)]


def test_a_sensors_run_reads_only_new_accounts(feed):
    service = Service(a=1, b=2, c=3)
    sandbox = service.define(feed, buckets(2))
    sandbox.run()
    assert pending_changes(sandbox.project, "t") == (("a +", "c +"), ())
    service.numbers, _ = {"0": 0, **service.numbers, "d": 4}, feed.asked()

    assert pending_changes(sandbox.project, "t")[0] == ("a +", "c +", "d +")
    sandbox.run(new_only=True)

    assert feed.asked() == ["0", "d"]
    assert len(sandbox.rows()) == 5 and not pending_changes(sandbox.project, "t")[1]


def test_picked_buckets_wait_for_a_merge_that_reads_nothing(feed):
    service = Service(a=1, b=2)
    sandbox = service.define(feed)
    sandbox.run()
    service.numbers, _ = {"a": 10, "b": 20}, feed.asked()

    sandbox.run(picked={"t": ["b"]}, stage_only=frozenset("t"))
    assert sandbox.rows("n") == [(1,), (2,)]
    sandbox.run(waiting_only=True)

    assert feed.asked() == ["b"]
    assert sandbox.rows("n") == [(1,), (20,)]


def test_listed_accounts_have_settings_and_a_missing_secret_fails_one(feed, monkeypatch):
    monkeypatch.setenv("FR_TOKEN", "s3cret-fr")

    def read(segment):
        if segment.account.name == "a/../b|c":
            raise ValueError(f"refused {segment.account['token']}")
        return {"size": [len(segment.account["token"])]}

    token = {"token": "${FR_TOKEN}"}
    accounts = {"fr": token, "a/../b|c": token, "de": {"token": "${DE_TOKEN}"}, "it": None}
    sandbox = feed.define(read, {"type": "accounts", "values": [*accounts][:3]}, accounts=accounts)

    errors = [segment.error for segment in sandbox.attempt().segments if segment.error]

    assert sandbox.rows() == [(9, "fr")]
    assert sorted("DE_TOKEN" in e for e in errors) == [False, True]
    files = (path for path in sandbox.folder.glob("lake/**/*") if path.is_file())
    assert "s3cret" not in str(errors) + str([path.read_bytes() for path in files])


def test_each_account_and_window_fails_on_its_own_and_a_new_one_gets_its_history(feed):
    service = Service(a=1, b=2)
    sandbox = service.define(feed, WINDOWS, perimeter={"days": {"min": 1, "max": 0}})
    service.broken = {("b", DAYS[1])}

    def asked():
        return feed.asked(lambda segment: (segment.account.name, segment.first_day))

    assert "account b:" in sandbox.attempt().error
    assert len(asked()) == 12 and len(sandbox.rows()) == 11
    service.broken = set()
    sandbox.run(failed=True)
    assert asked() == [("b", DAYS[1])]

    service.numbers = {"a": 10, "c": 3}
    sandbox.run()

    assert asked() == [("a", day) for day in DAYS[-2:]] + [("c", day) for day in DAYS]
    numbers = {"a": [1] * 4 + [10] * 2, "b": [2] * 6, "c": [3] * 6}
    assert sandbox.rows("_account", "day", "n") == [
        (name, day, n) for name, own in numbers.items() for day, n in zip(DAYS, own, strict=True)
    ]
    assert [s.key for s in sandbox.verify().segments if s.problem] == list(map(str, DAYS[:4]))


def test_windows_are_cut_anew_only_by_a_full_run_which_keeps_gone_accounts(feed):
    service = Service(a=1, b=2)
    sandbox = service.define(feed, WINDOWS)
    sandbox.run()
    service.numbers = {"a": 10}
    service.define(feed, WINDOWS | {"granularity": "month", "start": TODAY})

    assert "--full" in sandbox.attempt().error
    service.broken = {"a"}
    assert not sandbox.attempt(full=True).published
    service.broken = set()
    assert "--allow-shrink" in sandbox.attempt(full=True).error
    sandbox.run(full=True, allow_shrink=True)
    sandbox.run()

    assert sandbox.rows("_account", "n") == [("a", 10)] + [("b", 2)] * 6
    with pytest.raises(ConfigError, match="keeps rows of b from before"):
        drop_dates(sandbox.project, "t", None, None)
    drop_accounts(sandbox.project, "t", ["b"])
    with pytest.raises(ConfigError, match="can only be dropped whole"):
        drop_dates(sandbox.project, "t", TODAY.replace(day=2), TODAY.replace(day=3))


def test_dropped_days_are_no_hole(feed):
    sandbox = Service(a=1).define(feed, WINDOWS, perimeter={"days": {"min": 0}})
    sandbox.run()

    assert drop_dates(sandbox.project, "t", None, DAYS[2]) == 3
    sandbox.run()

    assert sandbox.rows("day") == [(day,) for day in DAYS[3:]]


def test_a_primary_key_is_each_accounts_own(feed):
    sandbox = feed.define(
        lambda segment: {"id": [1], "day": [segment.first_day]},
        WINDOWS,
        accounts=["a", "b"],
        primary_key="id",
    )
    sandbox.run()
    sandbox.run(first_day=DAYS[1], last_day=DAYS[1])

    assert sandbox.rows() == [(1, DAYS[1], "a"), (1, DAYS[1], "b")]


def test_rows_survive_another_tools_compaction_and_a_lost_file_is_never_passed_over(feed):
    service = Service(a=1, b=2, c=3)
    sandbox = service.define(feed)
    sandbox.run()
    service.numbers = {"a": 10}
    ours = list(sandbox.folder.glob("lake/t/_segments/data/*"))
    DeltaTable(sandbox.folder / "lake/t").optimize.compact()
    for file in ours:
        file.unlink()

    sandbox.run()
    assert sandbox.rows("n") == [(2,), (3,), (10,)]

    for file in sandbox.folder.glob("lake/t/_segments/data/*"):
        file.unlink()
    assert "--allow-shrink" in sandbox.attempt().error
    sandbox.run(allow_shrink=True)
    assert sandbox.rows("n") == [(10,)]


NAMES = st.sets(st.sampled_from("abcde"))


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(NAMES, NAMES, st.integers(1, 3), st.booleans()), min_size=2, max_size=5))
def test_the_table_has_each_accounts_last_good_read(feed, tmp_path_factory, history):
    feed.sandbox, service, expected = Sandbox(tmp_path_factory.mktemp("history")), Service(), {}
    for number, (listed, broken, size, picks) in enumerate(history):
        service.numbers, service.broken = dict.fromkeys(sorted(listed), number), broken
        sandbox = service.define(feed, buckets(size))
        if picks:
            sandbox.attempt(picked={"t": sandbox.plan().keys}, stage_only=frozenset("t"))
        sandbox.attempt(waiting_only=picks)
        expected |= dict.fromkeys(listed - broken, number)

        assert not expected or sandbox.rows("_account", "n") == sorted(expected.items())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"segmentation": "accounts", "accounts": None}, "the source has no accounts"),
        ({"segmentation": {"type": "lines"}}, "Use `accounts` or `workflow_dates`"),
        ({"perimeter": {"column": "day", "dateMin": date(2024, 1, 1)}}, "Remove the `perimeter`"),
        ({"segmentation": {"type": "accounts", "values": ["fra"]}}, "Did you mean fr"),
    ],
)
def test_settings_that_do_not_go_together_are_refused(feed, change, message):
    with pytest.raises((ConfigError, LoadError), match=message):
        feed.define(lambda _: [], **{"accounts": ["fr"]} | change).plan()


@pytest.mark.parametrize("mode", [buckets(1), buckets(2), WINDOWS])
@pytest.mark.parametrize("how", ["failed", "picked"])
def test_a_dropped_account_does_not_come_back_from_a_waiting_segment(feed, mode, how):
    service = Service(a=1, b=2)
    sandbox = service.define(feed, mode)
    sandbox.run()
    if how == "failed":
        service.broken = {"a"}
        sandbox.attempt()
    else:
        sandbox.run(picked={"t": sandbox.plan().keys}, stage_only=frozenset("t"))
    service.numbers = {"b": 2}

    drop_accounts(sandbox.project, "t", ["a"])
    sandbox.run()

    assert set(sandbox.rows("_account")) == {("b",)}


def test_dropped_days_do_not_come_back_from_a_waiting_segment(feed):
    sandbox = Service(a=1).define(feed, WINDOWS, perimeter={"days": {"min": 0}})
    sandbox.run()
    sandbox.run(picked={"t": [str(DAYS[0])]}, stage_only=frozenset("t"))

    drop_dates(sandbox.project, "t", None, DAYS[2])
    sandbox.run()

    assert sandbox.rows("day") == [(day,) for day in DAYS[3:]]


def test_only_a_full_run_replaces_windows_with_buckets(feed):
    service = Service(a=1, b=2)
    service.define(feed, WINDOWS).run()
    service.numbers = {"a": 10}
    sandbox = service.define(feed, buckets(1))

    assert "--full" in sandbox.attempt().error
    assert len(sandbox.rows()) == 12
    sandbox.run(full=True, allow_shrink=True)
    sandbox.run()

    assert sandbox.rows("_account", "n") == [("a", 10)] + [("b", 2)] * 6


@pytest.mark.parametrize(
    ("own", "secret"),
    [
        ({"credentials": {"value": "nested-one"}}, "nested-one"),
        ({"tokens": ["listed-one"]}, "listed-one"),
        ({"logins": [{"password": "deeper-one"}]}, "deeper-one"),
        ({"password": 90817263}, "90817263"),
    ],
)
def test_a_secret_setting_is_masked_whatever_its_shape(feed, own, secret):
    def read(segment):
        assert segment.account.settings == own
        raise ValueError(f"refused {own}")

    error = feed.define(read, accounts=lambda: {"a": own}).attempt().error

    assert "refused" in error and secret not in error


def test_a_listings_settings_have_to_be_a_mapping(feed):
    error = feed.define(lambda _: [], accounts=lambda: {"a": "its-token"}).attempt().error

    assert "the settings of a have to be a mapping" in error
