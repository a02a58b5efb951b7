"""Queries on PostgreSQL's catalogue."""

SNAPSHOT = "SELECT pg_export_snapshot(), txid_snapshot_xmax(txid_current_snapshot())"

SERVER = """
SELECT pg_is_in_recovery(), to_regclass('pg_catalog.pg_dist_partition') IS NOT NULL
"""

# Not by `pg_table_is_visible`, which answers as of now, and would mix two states of the catalogue.
TABLES = """
SELECT n.nspname, c.relname, coalesce(place = min(place) OVER (PARTITION BY c.relname), false)
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
LEFT JOIN unnest(current_schemas(false)) WITH ORDINALITY path(name, place) ON path.name = n.nspname
WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f')
  AND n.nspname NOT IN ('pg_catalog', 'information_schema')
"""

# Without temporary tables, and those that an extension keeps for itself.
CATALOGUE = f"""
SELECT t.*, CASE WHEN c.relispartition THEN 'partition' WHEN c.relkind IN ('v', 'm') THEN 'view'
                 ELSE 'table' END,
       ARRAY(SELECT attname::text FROM pg_constraint k, unnest(conkey) WITH ORDINALITY u(number, n),
                  pg_attribute a
             WHERE conrelid = c.oid AND contype = 'p' AND (attrelid, attnum) = (c.oid, number)
               AND (c.relkind = 'p' OR NOT c.relhassubclass) ORDER BY n),
       (SELECT json_object_agg(coalesce(attname, ''), description) FROM pg_description
        LEFT JOIN pg_attribute ON (attrelid, attnum) = (objoid, objsubid)
        WHERE (objoid, classoid) = (c.oid, 'pg_class'::regclass))
FROM ({TABLES}) t JOIN pg_namespace n USING (nspname)
JOIN pg_class c ON (c.relnamespace, c.relname) = (n.oid, t.relname)
WHERE c.relpersistence <> 't' AND NOT EXISTS (
    SELECT FROM pg_depend WHERE (classid, objid, deptype) = ('pg_class'::regclass, c.oid, 'e')
)
"""

# The table and all that inherit from it, partitions included.
FAMILY = """
WITH RECURSIVE family(oid) AS (
    SELECT {table}::regclass::oid
    UNION SELECT inhrelid FROM pg_inherits JOIN family ON inhparent = family.oid
)
SELECT c.oid, c.relkind, c.relfilenode, c.reltuples,
       pg_relation_size(c.oid) / current_setting('block_size')::int,
       c.relkind = 'p' OR coalesce((SELECT amname = 'heap' FROM pg_am WHERE oid = c.relam), false),
       c.relkind <> 'v' AND NOT c.relispartition
FROM family JOIN pg_class c USING (oid) ORDER BY c.oid <> {table}::regclass
"""

INDEXES = """
SELECT i.indisunique AND i.indexprs IS NULL AND bool_and(a.attnotnull),
       array_agg(a.attname::text ORDER BY k.n)
FROM pg_index i
CROSS JOIN unnest(i.indkey) WITH ORDINALITY k(attnum, n)
LEFT JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = k.attnum
WHERE i.indrelid = {table}::regclass AND i.indisvalid AND i.indpred IS NULL
  AND k.n <= i.indnkeyatts
GROUP BY i.indexrelid, i.indisunique, i.indisprimary, i.indexprs IS NULL
ORDER BY i.indisprimary DESC, i.indexrelid
"""

GRANTED_COLUMNS = """
SELECT attname, has_column_privilege(attrelid, attnum, 'SELECT') FROM pg_attribute
WHERE attrelid = {table}::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""

WITH_ROW_SECURITY = """
SELECT oid::regclass::text FROM pg_class WHERE oid = ANY({relations}) AND relrowsecurity ORDER BY 1
"""

FOREIGN = "SELECT ftrelid::regclass::text FROM pg_foreign_table WHERE ftrelid = ANY({relations})"

CITUS_SHARDED = """
SELECT logicalrelid::text FROM pg_catalog.pg_dist_partition
WHERE logicalrelid::oid = ANY({relations})
"""

# The partitions and children that store the table's columns in other places than the table does,
# by layout. A column that is dropped and added again has other values, and always another place.
CHILD_LAYOUTS = """
SELECT hashtextextended(layout, 0), array_agg(attrelid::int8) FROM (
    SELECT own.attrelid,
           string_agg(concat_ws(':', own.attnum, virtual.oid), ',' ORDER BY parent.attnum) AS layout
    FROM pg_attribute parent
    JOIN pg_attribute own ON own.attname = parent.attname AND own.attrelid = ANY({members})
    LEFT JOIN pg_attrdef virtual
        ON own.attgenerated = 'v' AND (adrelid, adnum) = (own.attrelid, own.attnum)
    WHERE parent.attrelid = {table}::regclass AND parent.attnum > 0 AND NOT parent.attisdropped
      AND own.attrelid <> parent.attrelid
    GROUP BY own.attrelid HAVING bool_or(own.attnum <> parent.attnum OR virtual.oid IS NOT NULL)
) layouts GROUP BY layout
"""

# A row's place and transaction stand for its values only while none of this changes: a restore
# or a crash can use a transaction id again, and the rest alters values without touching rows.
EPOCH = """
SELECT extract(epoch FROM pg_postmaster_start_time())::text,
       (SELECT extract(epoch FROM stats_reset)::text FROM pg_stat_bgwriter),
       (SELECT oid FROM pg_database WHERE datname = current_database()),
       current_setting('lc_monetary'),
       (SELECT md5(string_agg(concat_ws(':', attnum, xmin), ',' ORDER BY attnum))
        FROM pg_attribute WHERE attrelid = {table}::regclass AND attnum > 0),
       (SELECT md5(string_agg(concat_ws(':', oid, enumlabel), ',' ORDER BY oid)) FROM pg_enum)
"""

# Types whose values are spelled with the help of the catalogue, which changes with no write.
CATALOGUE_DEPENDENT_TYPES = """
WITH RECURSIVE used(oid) AS (
    SELECT atttypid FROM pg_attribute WHERE attrelid = {table}::regclass AND attnum > 0
    UNION SELECT unnest(ARRAY[t.typelem, t.typbasetype, r.rngsubtype])
    FROM used JOIN pg_type t USING (oid) LEFT JOIN pg_range r ON r.rngtypid = t.oid
)
SELECT 1 FROM used JOIN pg_type USING (oid)
WHERE typtype = 'c' OR typtype = 'b' AND (typname LIKE 'reg%' OR typname = 'aclitem')
"""

FREE_CONNECTIONS = """
SELECT least(
    current_setting('max_connections')::int
        - current_setting('superuser_reserved_connections')::int
        - (SELECT sum(numbackends) FROM pg_stat_database),
    (SELECT rolconnlimit - (SELECT count(*) FROM pg_stat_activity WHERE usename = session_user)
     FROM pg_roles WHERE rolname = session_user AND rolconnlimit >= 0 AND NOT rolsuper)
)::int
"""
