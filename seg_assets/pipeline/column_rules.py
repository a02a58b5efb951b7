"""A table's column rules, from its settings and the project's `mask_key`."""

from seg_assets.config.project import Project
from seg_assets.core.errors import ConfigError
from seg_assets.core.secrets import remember
from seg_assets.core.settings import expand
from seg_assets.schema.column_rules import ColumnRules

SHORTEST_KEY = 16


def rules_of(project: Project, name: str) -> ColumnRules:
    """A history has none, since it copies the published columns."""
    if (settings := project.tables.get(name) or project.transforms.get(name)) is None:
        return ColumnRules()
    return ColumnRules(
        settings.exclude_columns,
        settings.rename,
        settings.naming == "snake_case",
        settings.mask,
        _mask_key(project) if "hash" in settings.mask.values() else "",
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
