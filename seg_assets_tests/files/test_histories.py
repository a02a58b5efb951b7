"""Any history of a folder gives the table that a few lines of Python predict."""

import random
from itertools import count

import pytest

from seg_assets_tests.files.inbox import BROKEN, Inbox

NAMES = [f"{letter}.csv" for letter in "abcde"]
STEPS = ["write"] * 4 + ["run"] * 4 + ["delete", "rename", "rename", "break", "drop", "recut"]


class Model:
    """A file's content is one number that no other has, or None if it is broken."""

    def __init__(self, keeps):
        self.keeps = keeps
        self.folder, self.table, self.dropped = {}, {}, {}

    def run(self, full):
        self.dropped = {
            k: n for k, n in self.dropped.items() if self.folder.get(k) == n and not full
        }
        fresh = {name: n for name, n in self.folder.items() if n and name not in self.dropped}
        self.table = {
            name: n
            for name, n in self.table.items()
            if name in self.folder or (self.keeps and n not in fresh.values())
        } | fresh


@pytest.mark.parametrize("seed", range(12))
def test_any_history_gives_the_table_of_the_model(tmp_path, seed):
    dice, contents = random.Random(seed), count(100)
    inbox, model = Inbox(tmp_path), Model(keeps=seed % 3 > 0)
    settings = {"on_delete": "keep" if model.keeps else "remove", "retention_days": 0}
    settings |= {"primary_key": "n"} if seed % 6 == 0 else {}
    inbox.configure({"chunksize": 2}, **settings).put("first.csv", 1)
    inbox.run()
    model.folder["first.csv"] = model.table["first.csv"] = 1

    for step in [*dice.choices(STEPS, k=40), "run"]:
        name, other = dice.sample(NAMES, 2)
        print(step, name, other)
        if step == "write":
            model.folder[name] = next(contents)
            inbox.put(name, model.folder[name])
        elif step == "break":
            model.folder[name] = None
            inbox.put(name, text=BROKEN)
        elif step == "delete" and name in model.folder:
            del model.folder[name]
            inbox.delete(name)
        elif step == "rename" and name in model.folder:
            model.folder[other] = model.folder.pop(name)
            inbox.rename(name, other)
        elif step == "recut":
            inbox.configure({"chunksize": dice.choice([1, 2, 3, "auto"])}, **settings)
        elif step in ("run", "drop"):
            model.run(full := dice.random() < 0.2)
            report = inbox.attempt(full=full)
            assert report.published, report.error
            assert bool(report.error) == (None in model.folder.values())
            if step == "drop" and name in model.table:
                model.dropped[name] = model.table.pop(name)
                assert inbox.drop(name) == 1
            assert inbox.held() == {name: [n] for name, n in model.table.items()}

    whole = None not in model.folder.values() and not model.dropped
    assert inbox.verify().ok == whole


@pytest.mark.parametrize("seed", range(6))
def test_any_history_of_corrections_leaves_the_latest_row_of_each_key(tmp_path, seed):
    dice, inbox, folder = random.Random(seed), Inbox(tmp_path), {}
    settings = {"on_delete": "remove", "primary_key": "id", "source": {"replace_by": "^(.)"}}
    inbox.configure({"chunksize": seed % 3 + 1}, **settings)
    loaded = {}

    for turn in range(10):
        for write in range(turn * 2, turn * 2 + 2):
            name = f"{dice.choice('abc')}{dice.randint(1, 2)}.csv"
            if name in folder and len(folder) > 1 and dice.random() < 0.5:
                del folder[name]
                inbox.delete(name)
            else:
                folder[name] = (write, dice.sample(range(5), 2))
                rows = "".join(f"{key},{write}\n" for key in folder[name][1])
                inbox.put(name, text=f"id,n\n{rows}", at=write)
        in_force = [folder[name] for name in {name[0]: name for name in sorted(folder)}.values()]
        loaded = {write: loaded.get(write, turn) for write, _ in in_force}
        in_force.sort(key=lambda file: (loaded[file[0]], file[0]))
        inbox.run()

        assert inbox.rows("id", "n") == sorted({k: n for n, keys in in_force for k in keys}.items())
