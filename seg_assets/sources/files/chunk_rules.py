"""Apply a table's column rules to a file's chunks, before anything else looks at their values."""

from collections.abc import Iterable
from dataclasses import replace

import pyarrow.compute as pc

from seg_assets.core.errors import ConfigError
from seg_assets.schema.column_rules import ColumnRules
from seg_assets.schema.headers import refuse_lookalikes
from seg_assets.schema.notation import cleaned
from seg_assets.sources.files.formats.chunk import UNNAMED, Chunk, column_key, column_names
from seg_assets.sources.files.options import bad_file
from seg_assets.sources.files.partition_folders import partition_values


def with_rules(file: str, chunk: Chunk, rules: ColumnRules) -> Chunk:
    """The chunk with the published columns. A masked value is hashed as it is spelled."""
    if not rules:
        return chunk
    table, spelling = chunk.table, chunk.spelling
    header = tuple(name.removeprefix(UNNAMED) for name in table.column_names)
    for name, _ in partition_values(file).values():
        if rules.mask_of(name):
            raise ConfigError(
                f"{name} cannot be masked, since its values are in the names of folders, which "
                "the table stores. Remove it from `mask`, or lay the files out otherwise.",
                "mask",
            )
    try:
        refuse_lookalikes(rules, header)
        published = rules.names_of(header)
    except ConfigError as error:
        raise bad_file(file, None, str(error)) from None
    names = {}
    for at, (name, bare) in enumerate(zip(table.column_names, header, strict=True)):
        if bare in published:
            names[name] = name if published[bare] == bare else published[bare]
        if rules.mask_of(bare) and not (spelling.is_typed(name) or name in chunk.textual):
            values = table[at]
            table = table.set_column(at, name, pc.if_else(cleaned(values).is_valid(), values, None))
    tidy = column_names(file, None, list(names.values()))
    by_key = dict(zip(map(column_key, names), tidy, strict=True))

    def renamed(columns: Iterable[str]) -> frozenset[str]:
        return frozenset(by_key[key] for key in map(column_key, columns) if key in by_key)

    typed = ((column_key(by_key[k]), kind) for k, kind in spelling.typed_columns if k in by_key)
    return Chunk(
        rules.applied_to(table.rename_columns(header)).rename_columns(tidy),
        chunk.lines,
        replace(
            spelling,
            pointed=renamed(spelling.pointed),
            labels=renamed(spelling.labels),
            typed_columns=tuple(typed),
        ),
        renamed(chunk.textual),
        header,
    )
