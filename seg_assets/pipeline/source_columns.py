"""Check the column rules of a table whose source tells its columns only as it is read.

Each staged segment has the headers that it was read with, and the manifest's memo has every name
so far. So the rules are matched with the whole table, whichever runs have read its parts.
"""

from dataclasses import replace

from seg_assets.core.errors import ConfigError
from seg_assets.lake.records import Manifest, Profile, SegmentRecord
from seg_assets.lake.state import State
from seg_assets.pipeline.column_rules import rules_of
from seg_assets.pipeline.contracts import TableContext
from seg_assets.schema.headers import refuse_stand_ins

_MEMO = "source_columns"


def with_source_columns(context: TableContext, manifest: Manifest) -> Manifest:
    """The manifest with its segments' headers in its memo, if the rules suit them."""
    before = context.state.manifest
    earlier = before.memo.get(_MEMO, ()) if before else ()
    headers = {header for record in manifest.records for header in record.headers}
    if not (headers or earlier) or not (rules := rules_of(context.project, context.name)):
        return manifest
    seen = sorted({*earlier}.union(*headers))
    columns = {name.lower(): name for name, _ in manifest.columns}
    names = {name: rules.name_of(name) for name in seen}
    sources = [name for name, new in names.items() if new is None or new.lower() in columns]
    # Those that we add, and those of rows from before there were rules.
    others = columns.keys() - {new.lower() for new in names.values() if new}
    sources += [columns[key] for key in others if rules.mask_of(key) and rules.name_of(key) == key]
    try:
        rules.check_all_match(sources, together=False)
        published = {name.lower() for name, _ in before.columns} if before else set()
        refuse_stand_ins(rules, headers, earlier, published)
    except ConfigError:
        _discard_reads(context.state, manifest)
        raise
    records = tuple(replace(record, headers=()) for record in manifest.records)
    return replace(manifest, records=records, memo={**manifest.memo, _MEMO: seen})


def reportable_profile(context: TableContext, record: SegmentRecord) -> Profile:
    """A segment's profile, less the new columns that `with_source_columns` may yet refuse."""
    profile = record.data_file.profile
    if not record.headers or not (rules := rules_of(context.project, context.name)).hides_values:
        return profile
    manifest, added = context.state.manifest, context.project.kind(context.name).added_columns
    safe = {*added, *(dict(manifest.columns) if manifest else ())}
    hiding = {*(f"exclude_columns {p}" for p in rules.exclude), *(f"mask {n}" for n in rules.mask)}
    for header in record.headers:
        if hiding <= rules.matching([*header, *added]):
            safe.update(filter(None, map(rules.name_of, header)))
    return {name: column for name, column in profile.items() if name in safe}


def _discard_reads(state: State, draft: Manifest) -> None:
    """What was read may have values that a rule was meant to keep out."""
    staged = [record for entry in state.journal.values() for record in entry.records]
    paths = {path for r in (*staged, *draft.records) if r.headers for path in r.all_paths}
    state.remove_entries(list(state.journal))
    for path in paths.difference(*(record.all_paths for record in state.records)):
        state.table.store.delete(path)
