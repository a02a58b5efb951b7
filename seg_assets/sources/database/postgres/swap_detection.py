"""Notice a table, view or function that was replaced or altered after the snapshot began.

PostgreSQL reads rows as of the snapshot, but resolves names, views, partitions and functions as of
now. So a table that was swapped in after the snapshot is read half filled, with no error.

A query on the catalogue answers as of the snapshot, and there a row whose `xmax` has committed was
replaced or deleted since. The relations that a statement used are those that it left locked.
"""

import re
from collections.abc import Callable, Collection, Iterable
from typing import Any

from seg_assets.core.errors import StartOverError
from seg_assets.sources.database.postgres.catalog import NAMES_AND_PARENTS
from seg_assets.sql.dialect import POSTGRES

RunQuery = Callable[[str], list[tuple[Any, ...]]]

_FIRST_USER_OID = 16384
_OLDEST_RUNNING = "txid_snapshot_xmin(txid_current_snapshot())"


def _replaced(row: str) -> str:
    """SQL for whether a catalogue row was updated or deleted after the snapshot."""
    # `xmax` has only the low 32 bits of a transaction's id.
    ahead = f"(({row}.xmax::text::int8 - {_OLDEST_RUNNING}) & {2**32 - 1})"
    return (
        f"CASE WHEN {row}.xmax <> '0' AND {ahead} < {2**31} "
        f"THEN txid_status({_OLDEST_RUNNING} + {ahead}) = 'committed' ELSE false END"
    )


_SCHEMA_RENAMED = "to_regnamespace(quote_ident(n.nspname))::oid IS DISTINCT FROM n.oid"

_LOCKED = f"""
SELECT DISTINCT relation FROM pg_locks
WHERE pid = pg_backend_pid() AND locktype = 'relation' AND relation >= {_FIRST_USER_OID}
  AND (pg_identify_object('pg_class'::regclass, relation, 0)).type NOT IN ('index', 'toast table')
"""

# GRANT replaces rows of pg_class, pg_attribute and pg_namespace, and waits for no lock. So those
# rows count only for a relation that is {new}. Once it is locked, only its schema can be renamed.
_CHANGED = f"""
SELECT locked::regclass::text FROM unnest({{locked}}) locked
LEFT JOIN pg_class c ON c.oid = locked LEFT JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.oid IS NULL OR {_SCHEMA_RENAMED}
UNION ALL
SELECT c.oid::regclass::text FROM pg_class c
JOIN pg_class namesake ON namesake.relname = c.relname
JOIN pg_namespace n ON n.oid = namesake.relnamespace
WHERE c.oid = ANY({{new}}) AND CASE
    WHEN namesake.oid = c.oid THEN {_replaced("namesake")} OR {_replaced("n")}
    WHEN n.nspname = ANY(current_schemas(false)) THEN {_replaced("namesake")}
    ELSE {_SCHEMA_RENAMED} AND strpos(current_setting('search_path'), n.nspname) > 0 END
UNION ALL
SELECT attrelid::regclass::text FROM pg_attribute a
WHERE attrelid = ANY({{new}}) AND {_replaced("a")}
UNION ALL
SELECT inhparent::regclass::text FROM pg_inherits i
WHERE inhparent = ANY({{locked}}) AND {_replaced("i")}
UNION ALL
SELECT ev_class::regclass::text FROM pg_rewrite r WHERE ev_class = ANY({{new}}) AND {_replaced("r")}
UNION ALL
SELECT polrelid::regclass::text FROM pg_policy p WHERE polrelid = ANY({{new}}) AND {_replaced("p")}
UNION ALL
SELECT ftrelid::regclass::text FROM pg_foreign_table f
WHERE ftrelid = ANY({{new}}) AND {_replaced("f")}
UNION ALL
SELECT format_type(enumtypid, NULL) FROM pg_enum e
WHERE {_replaced("e")} AND pg_type_is_visible(enumtypid) IS NOT NULL
LIMIT 1
"""

# The second column is for a function that SQL can call without naming it.
_CHANGED_FUNCTIONS = f"""
SELECT p.proname, EXISTS (
    SELECT FROM pg_depend WHERE refclassid = 'pg_proc'::regclass AND refobjid = p.oid
    AND classid IN ('pg_operator'::regclass, 'pg_cast'::regclass)
)
FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace
WHERE p.oid >= {_FIRST_USER_OID} AND ({_replaced("p")} OR {_SCHEMA_RENAMED})
"""

_VIEWS_AND_POLICIES = """
SELECT pg_get_viewdef(oid) FROM pg_class WHERE relkind = 'v' AND oid = ANY({locked})
UNION ALL SELECT pg_get_expr(polqual, polrelid) FROM pg_policy WHERE polrelid = ANY({locked})
"""

# An aggregate, and a function with a BEGIN ATOMIC body, have their calls in pg_depend.
_FUNCTION_BODIES = f"""
SELECT concat_ws(' ', p.prosrc, CASE WHEN p.prosrc = '' THEN pg_get_functiondef(p.oid) END, (
    SELECT string_agg(quote_ident(called.proname), ' ')
    FROM pg_depend JOIN pg_proc called ON called.oid = refobjid
    WHERE classid = 'pg_proc'::regclass AND objid = p.oid AND refclassid = 'pg_proc'::regclass
))
FROM pg_proc p WHERE p.oid >= {_FIRST_USER_OID} AND p.proname = ANY(ARRAY[{{names}}]::name[])
  AND p.prorettype <> 'trigger'::regtype
"""


def check_unchanged(run_query: RunQuery, sql: str, checked: frozenset[int]) -> frozenset[int]:
    """Start over if `sql`, which has just run, used an object that changed after the snapshot.

    Returns the locked relations. As long as they stay locked, they can be passed as `checked`.
    """
    locked = frozenset(oid for (oid,) in run_query(_LOCKED))
    query = _CHANGED.format(locked=oid_array(locked), new=oid_array(locked - checked))
    changed = [name for (name,) in run_query(query)]
    if not changed and (functions := run_query(_CHANGED_FUNCTIONS)):
        named = _names_in([sql, *definitions_behind(run_query, sql, locked)])
        changed = [f"function {name}" for name, unnamed in functions if unnamed or name in named]
    if changed:
        raise replaced(changed[0])
    return locked


def replaced(name: str) -> StartOverError:
    return StartOverError(
        f"{name} was replaced or altered after the run's snapshot began. Run it again."
    )


def definitions_behind(run_query: RunQuery, sql: str, locked: Collection[int]) -> list[str]:
    """The SQL of the views, policies and functions that a statement may use, at any depth."""
    definitions = [
        text or "" for (text,) in run_query(_VIEWS_AND_POLICIES.format(locked=oid_array(locked)))
    ]
    looked_up: set[str] = set()
    while names := _names_in([sql, *definitions]) - looked_up:
        looked_up |= names
        listed = ", ".join(map(POSTGRES.text, names))
        definitions += [body for (body,) in run_query(_FUNCTION_BODIES.format(names=listed))]
    return definitions


def used_by(
    run_query: RunQuery, sql: str, new: frozenset[int], earlier: frozenset[int]
) -> frozenset[int]:
    """The relations behind a statement: those that it locked, and any of the `earlier` locked."""
    if not earlier:
        return new
    others = run_query(NAMES_AND_PARENTS.format(relations=oid_array(earlier)))
    used = new
    while True:
        named = _names_in([sql, *definitions_behind(run_query, sql, used)])
        more = {oid for oid, name, parents in others if name in named or used.intersection(parents)}
        if more <= used:
            return used
        used |= more


def oid_array(oids: Iterable[int]) -> str:
    return f"'{{{','.join(map(str, sorted(oids)))}}}'::oid[]"


def _names_in(texts: Iterable[str]) -> set[str]:
    """Every word that could be an identifier, as PostgreSQL would store it."""
    text = "\n".join(texts)
    quoted = re.findall(r'(?="((?:[^"]|""){1,63})")', text)
    words = re.findall(r"[^\W\d][\w$]*", text)
    return {*words, *map(str.lower, words), *(name.replace('""', '"') for name in quoted)}
