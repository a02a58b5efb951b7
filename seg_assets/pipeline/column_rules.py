"""A table's column rules, from its settings and the project's `mask_key`."""

from dataclasses import replace

from seg_assets.config.database import patterns_in
from seg_assets.config.project import Project
from seg_assets.core.errors import ConfigError
from seg_assets.core.secrets import remember
from seg_assets.core.settings import expand
from seg_assets.lake.records import AppliedRules
from seg_assets.schema.column_rules import ColumnRules
from seg_assets.sources.database.settings import DatabaseSource

SHORTEST_KEY = 16


def rules_of(project: Project, name: str) -> ColumnRules:
    rules = keyless_rules_of(project, name)
    return replace(rules, mask_key=_mask_key(project)) if "hash" in rules.mask.values() else rules


def keyless_rules_of(project: Project, name: str) -> ColumnRules:
    """The rules, for what hashes nothing. A history has none: it copies the published columns."""
    if (settings := project.tables.get(name) or project.transforms.get(name)) is None:
        return ColumnRules()
    return replace(settings.keyless_rules, optional=_from_defaults(project, name))


def applied_rules(project: Project, name: str) -> AppliedRules:
    """The rules as the lake records them, which is without the key."""
    rules, identity = rules_of(project, name), ""
    if rules.mask_key:
        from seg_assets.schema.keyed_hash import key_id  # late: most tables hash nothing

        identity = key_id(rules.mask_key)
    source = project.tables[name].source if name in project.tables else None
    selected = tuple(sorted(source.columns)) if isinstance(source, DatabaseSource) else ()
    return AppliedRules(
        tuple(rules.exclude),
        rules.rename,
        rules.snake_case,
        rules.mask,
        identity,
        selected,
        added=project.kind(name).added_columns if rules or selected else (),
    )


def _from_defaults(project: Project, name: str) -> frozenset[str]:
    """The rules that a table has only from its database's `defaults`."""
    if (database := project.database_of(name)) is None:
        return frozenset()
    settings, own = project.tables[name], project.databases[database].tables.get(name) or {}
    patterns = set(settings.exclude_columns).difference(map(str, patterns_in(own)))
    return frozenset(
        (
            *(f"exclude_columns {pattern}" for pattern in patterns),
            *(f"rename {key}" for key in settings.rename if key not in own.get("rename", ())),
            *(f"mask {key}" for key in settings.mask if key not in own.get("mask", ())),
        )
    )


def _mask_key(project: Project) -> str:
    key = expand(project.mask_key or "", project.environment)
    if len(key) < SHORTEST_KEY:
        state = f"has under {SHORTEST_KEY} characters" if key else "is missing"
        raise ConfigError(
            f"`hash` needs the project's `mask_key`, which {state}. Make one with `openssl rand "
            "-hex 32`, keep it in .env as MASK_KEY, and write `mask_key: ${MASK_KEY}`.",
            "mask",
        )
    remember(key)
    return key
