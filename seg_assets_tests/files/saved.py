"""Files written for a test, and the tables that they give."""

from seg_assets.loaders.files.cast import Caster
from seg_assets.loaders.files.columns import decide_types
from seg_assets.loaders.files.evidence import examine
from seg_assets.sources.files.formats.reader import read_file
from seg_assets.sources.files.settings import FileSource
from seg_assets.sql.types import type_name

FILES = {"type": "files"}


def save(sandbox, files, mode=None, types=None, **source):
    """Table `t` is a folder, which gains these files. They are cut by lines unless `mode` says."""
    (sandbox.folder / "in").mkdir(parents=True, exist_ok=True)
    for name, content in (files if isinstance(files, dict) else {"a.csv": files}).items():
        data = content.encode() if isinstance(content, str) else content
        (sandbox.folder / "in" / name).write_bytes(data)
    table = {
        "source": {"path": "in/", "settle_seconds": 0, **source},
        "segmentation": mode or lines(100_000),
        "types": types or {},
    }
    return sandbox.write(tables={"t": table})


def lines(chunksize):
    return {"type": "lines", "chunksize": chunksize}


def load(sandbox, *args, **settings):
    save(sandbox, *args, **settings).run()
    table = sandbox.table()
    return table.select([name for name in table.column_names if name != "_file"])


def refusal(sandbox, *args, **settings):
    error = save(sandbox, *args, **settings).attempt().error
    assert error
    assert "Traceback" not in error
    return error


def types_of(table):
    return {field.name: type_name(field.type) for field in table.schema}


def chunks_of(path, **source):
    return list(read_file(path.name, path, FileSource(path="in", **source).options))


def examined(chunks, options):
    """Columns' types and values, from a look at every value. Or else the refusal."""
    decision = decide_types({"a.csv": (examine(chunks, options), True)}, [], {}, {})
    if decision.errors:
        return decision.errors["a.csv"]
    caster = Caster(decision.columns, options)
    typed = [caster.typed("a.csv", chunk, decision.interpretations["a.csv"]) for chunk in chunks]
    return [
        (field.type, [value for arrays in typed for value in arrays[at].to_pylist()])
        for at, field in enumerate(caster.schema)
    ]
