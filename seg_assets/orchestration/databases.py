"""The asset and the sensor of an entry of `databases`, and the listing that its runs go by."""

import base64
import json
import zlib

import dagster as dg

from seg_assets.config.expansion import expanded, with_stored_listings
from seg_assets.config.project import Project
from seg_assets.core.secrets import redact
from seg_assets.core.settings import code
from seg_assets.lake.listings import dump_listing, load_listing
from seg_assets.orchestration import dagster_internals
from seg_assets.orchestration.names import Names
from seg_assets.pipeline.reports import some


def as_loaded(project: Project, name: str) -> Project:
    """The project with the tables that its code location found in the lake when it was loaded.

    A run's process builds the definitions again, and has to get the assets that the run planned.
    """
    if not project.databases:
        return project
    key = f"seg_assets/listings/{name}"
    if noted := dagster_internals.noted_at_load(key):
        texts = json.loads(zlib.decompress(base64.b64decode(noted)))
        return expanded(project, {db: load_listing(text.encode()) for db, text in texts.items()})
    project = project if project.found.written else with_stored_listings(project)
    if dagster_internals.is_first_load():
        texts = {db: dump_listing(x).decode() for db, x in project.found.listings.items()}
        packed = base64.b64encode(zlib.compress(json.dumps(texts).encode()))
        dagster_internals.note_for_runs(key, packed.decode())
    return project


def database_spec(project: Project, key: dg.AssetKey, name: str) -> dg.AssetSpec:
    entry = project.databases[name]
    patterns = ", ".join(map(code, entry.include))
    if entry.exclude:
        patterns += f" but not {', '.join(map(code, entry.exclude))}"
    description = (
        f"The list of the tables of {code(entry.connection)} that match {patterns}.\n\n"
        "Materialising it lists the source, and loads the tables that have no asset yet. They get "
        "theirs when the code location is reloaded."
    )
    return dg.AssetSpec(key, description=redact(description), kinds={"sql"})


def of_listing(project: Project, names: Names, name: str) -> dict[str, str | int]:
    """The metadata of a database's asset."""
    tables = project.tables_of(name)
    lists = {
        "without_an_asset": [table for table in tables if not names.outputs(table)],
        "gone_from_the_source": [table for table in tables if project.gone_at(table)],
    }
    return {"tables": len(tables)} | {
        key: ", ".join(found) for key, found in lists.items() if found
    }


def reload_advice(loaded: Project, current: Project) -> str | None:
    """A request to reload the code location, if its assets are not those of the project now."""
    changes = {
        "add": [name for name in current.names if name not in loaded.names],
        "remove": [name for name in loaded.names if name not in current.names],
    }
    if not (parts := [f"{verb} {some(names)}" for verb, names in changes.items() if names]):
        return None
    return f"Reload the code location, to {' and to '.join(parts)}."


def listing_notes(project: Project) -> list[str]:
    """What a user should know or do about the project's databases. It reads only the lake."""
    current = with_stored_listings(project)
    unlisted = [name for name in current.databases if name not in current.found.listings]
    gone = [name for name in current.tables if current.gone_at(name)]
    notes = [
        reload_advice(project, current),
        *(f"{name} has not been listed yet. Materialise it." for name in unlisted),
        gone and f"The source no longer has {some(gone)}. See `seg-assets remove`.",
        *(problem.message for problem in (() if unlisted else current.problems()[:10])),
    ]
    return [redact(note) for note in notes if note]
