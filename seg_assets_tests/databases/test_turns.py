"""The order in which tasks run side by side, and the workers that each gets."""

import threading
from contextlib import closing

import pytest

from seg_assets.runtime import turns
from seg_assets.runtime.control import RunControl
from seg_assets.runtime.turns import Task, Turns

PATIENCE = 30


def results(tasks, work, control=None):
    return list(Turns(tasks, work, control or RunControl()).results())


def test_tasks_run_together_within_their_limit_and_report_in_order():
    together, running, most = threading.Barrier(3, timeout=PATIENCE), set(), []

    def work(name, _):
        running.add(name)
        together.wait()
        most.append(len(running))
        running.remove(name)
        return name

    assert results([Task(name, 3) for name in "abcdefghi"], work) == list("abcdefghi")
    assert max(most) == 3


def test_a_task_waits_for_its_inputs_and_a_limit_of_one_is_alone():
    log = []

    def work(name, _):
        log.append(f"+{name}")
        threading.Event().wait(0.01)
        log.append(f"-{name}")

    results([Task("a", 4), Task("b", 4, ["a"]), Task("c", 1), Task("d", 4)], work)

    assert "".join(log) == "+a-a+b-b+c-c+d-d"


def test_large_tasks_take_turns_while_small_ones_go_on_and_then_get_all_workers(monkeypatch):
    monkeypatch.setattr(turns, "_ORDER_SECONDS", 0)
    smalls_reported, large, offers = threading.Event(), [], []

    def work(name, turn):
        if name.startswith("large"):
            turn.enlarge()
            large.append(name)
            assert smalls_reported.wait(PATIENCE)
            while turn.workers(8, busy=0) < 2:
                threading.Event().wait(0.001)
            offers.append((turn.workers(8, busy=2), len(large)))
            large.remove(name)
        return name

    tasks, seen = [Task(name, 2) for name in ("large1", "large2", "large3", *"abc")], []
    for name in Turns(tasks, work, RunControl()).results():
        seen.append(name)
        if name == "c":
            smalls_reported.set()

    assert seen[:3] == list("abc")
    assert offers == [(2, 1)] * 3


def test_an_exception_stops_the_other_tasks_and_starts_no_more():
    control, started = RunControl(), []

    def work(name, _):
        started.append(name)
        if name == "b":
            raise KeyError(name)
        control.sleep(PATIENCE)
        started.append("not stopped")

    with pytest.raises(KeyError):
        results([Task(name, 2) for name in "abc"], work, control)

    assert sorted(started) == ["a", "b"]


def test_closing_the_results_stops_a_task_that_waits_for_its_turn():
    control, ended, is_large = RunControl(), set(), threading.Event()

    def work(name, turn):
        try:
            if name == "a":
                return is_large.wait(PATIENCE)
            turn.enlarge()
            is_large.set()
            return control.sleep(10 * PATIENCE)
        finally:
            ended.add(name)

    with closing(Turns([Task(name, 3) for name in "abc"], work, control).results()) as reports:
        next(reports)

    assert ended == set("abc")
