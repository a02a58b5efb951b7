"""Messages name a run's options as the interface that shows them does."""

import ast
import re
from pathlib import Path

import pytest

import seg_assets
from seg_assets.core.errors import ConfigError, LoadError
from seg_assets.core.option_names import DAGSTER, PYTHON

PACKAGE = Path(seg_assets.__file__).parent
FLAG = re.compile(r"--(from|to|allow-shrink|full|failed|workers|param)\b")
# Only the command line shows these: `drop` has no other interface.
ONLY_IN_A_SHELL = ("cli/", "loaders/feeds/drop.py", "pipeline/contracts.py", "core/option_names.py")


def texts_in(node):
    """Each string but the docstrings, with a date for what is formatted into it."""
    match node:
        case ast.JoinedStr(values=parts):
            yield "".join(p.value if isinstance(p, ast.Constant) else "2026-01-31" for p in parts)
        case ast.Constant(value=str(text)):
            yield text
        case ast.Expr(value=ast.Constant()):
            pass
        case _:
            for child in ast.iter_child_nodes(node):
                yield from texts_in(child)


def test_no_message_keeps_a_flag_outside_a_shell_command():
    sources = (
        path.read_text()
        for path in PACKAGE.rglob("*.py")
        if not path.relative_to(PACKAGE).as_posix().startswith(ONLY_IN_A_SHELL)
    )
    texts = [t for s in sources if FLAG.search(s) for t in texts_in(ast.parse(s)) if FLAG.search(t)]
    reworded = [re.sub(r"seg-assets run [^`\n]*", "", PYTHON.message(text)) for text in texts]

    assert len(texts) > 20
    assert [text for text in reworded if FLAG.search(text)] == []


@pytest.mark.parametrize(
    ("text", "in_python", "in_dagster"),
    [
        ("Run with --full to", "Run with `full=True` to", "Run with `full: true` to"),
        ("Run again with --failed when", "Run again with `failed=True` when", "Run again when"),
        (
            "or pass --param a=VALUE.",
            'or pass `parameters={"a": VALUE}`.',
            "or pass `parameters: {a: VALUE}`.",
        ),
        ("Lower `max_parallel` or --workers.", *["Lower `max_parallel` or `workers`."] * 2),
        ("t: --from and --to need a date", *["t: `first_day` and `last_day` need a date"] * 2),
    ],
)
def test_each_interface_has_its_own_names(text, in_python, in_dagster):
    assert (PYTHON.message(text), DAGSTER.message(text)) == (in_python, in_dagster)


@pytest.mark.parametrize(
    "text",
    [
        "the table's value 'run with --full now' is no integer",
        'there is no column "repeat with --allow-shrink."',
        "sales with --full data.csv, line 3: --to is no date",
        "run with --full.csv is empty",
        "Start it again: seg-assets run t --full --allow-shrink",
        "Try `seg-assets run t --failed`.",
    ],
)
def test_values_and_shell_commands_stay(text):
    assert DAGSTER.message(f"{text} Run with --full.") == f"{text} Run with `full: true`."


def test_python_has_its_names_and_the_lake_keeps_the_flags(sqlite, sandbox):
    sqlite.execute(
        "create table t (id integer, day date)", "insert into t values (1, '2024-01-01')"
    )
    sandbox.define(sqlite).run()
    sqlite.execute("delete from t")

    with pytest.raises(ConfigError, match="`first_day` and `last_day` need a date"):
        seg_assets.plan(config=sandbox.file, first_day="2024-01-01")
    with pytest.raises(LoadError, match="repeat with `allow_shrink=True`"):
        seg_assets.run(config=sandbox.file)

    assert "`allow_shrink=True`" in seg_assets.plan(config=sandbox.file)[0].failed_runs[0].error
    assert "--allow-shrink" in sandbox.plan().failed_runs[0].error
