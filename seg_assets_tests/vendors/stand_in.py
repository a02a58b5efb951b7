"""A DBAPI connection that takes a vendor's SQL, and has DuckDB run sqlglot's translation of it.

It shows that statements parse as the vendor's and select the right rows. What it says about
catalogues, types and snapshots follows the vendors' manuals, and is no proof of them.
"""

import re
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb
import sqlglot
from sqlglot import exp

TYPES = {
    # DuckDB's: SQL Server's, Oracle's with its precision and scale, BigQuery's
    "BIGINT": ("bigint", ("NUMBER", 18, 0), "INTEGER"),
    "DECIMAL(20,2)": ("decimal", ("NUMBER", 0, -127), "NUMERIC"),
    "DATE": ("date", ("DATE", None, None), "DATE"),
    "TIMESTAMP": ("datetime2", ("TIMESTAMP", 0, 9), "DATETIME"),
    "TIMESTAMP_NS": ("datetime2", ("TIMESTAMP", 0, 9), "DATETIME"),
    "TIMESTAMP_MS": ("datetime", ("TIMESTAMP", 0, 3), "DATETIME"),
    "TIMESTAMP WITH TIME ZONE": ("datetimeoffset", ("TIMESTAMP_TZ", 0, 6), "TIMESTAMP"),
    "VARCHAR": ("nvarchar(40)", ("VARCHAR", None, None), "STRING"),
    "BOOLEAN": ("bit", ("BOOLEAN", None, None), "BOOLEAN"),
    "BLOB": ("varbinary(8)", ("RAW", None, None), "BYTES"),
}
_MACROS = """
    SET TimeZone = 'UTC';
    CREATE MACRO sys_extract_utc(t) AS t AT TIME ZONE 'UTC';
    CREATE MACRO switchoffset(t, zone) AS t AT TIME ZONE 'UTC';
    CREATE MACRO hextoraw(t) AS unhex(t);
    CREATE VIEW dual AS SELECT 1;
"""
_NOW = re.compile(r"SELECT \S+.*(SYSDATETIMEOFFSET|SYSTIMESTAMP|CURRENT_TIMESTAMP\(\))")


@dataclass
class StandIn:
    dialect: str
    driver: object
    """The real driver's module, whose errors are raised."""
    allows_snapshots: bool = True
    sent: list[str] = field(default_factory=list)
    connections: list["_Connection"] = field(default_factory=list)

    def __post_init__(self):
        self.duck = duckdb.connect(config={"autoinstall_known_extensions": False})
        self.duck.execute(_MACROS)

    def connect(self):
        self.connections.append(_Connection(self))
        return self.connections[-1]

    def names(self, kind):
        listing = "SELECT table_name FROM information_schema.tables WHERE table_type = ?"
        return [name for (name,) in self.duck.execute(listing, [kind]).fetchall()]

    def answer(self, sql):
        """Names with DuckDB's types, and rows."""
        self.sent.append(sql)
        if not self.allows_snapshots and re.search("DBMS_FLASHBACK|SYSTEM_TIME", sql):
            raise self.driver.DatabaseError("insufficient privileges")
        if sql.startswith(("ALTER SESSION", "SET TRANSACTION", "BEGIN DBMS_FLASHBACK")):
            return None, []
        tree = sqlglot.parse_one(sql, read=self.dialect)
        if _NOW.match(sql):
            return [("now", "VARCHAR")], [(datetime.now(UTC).isoformat(),)]
        if "GET_SYSTEM_CHANGE_NUMBER" in sql:
            return [("scn", "BIGINT")], [(Decimal(4711),)]
        if "sys.databases" in sql:
            return [("state", "BIGINT")], [(int(self.allows_snapshots),)]
        if "dm_exec_describe_first_result_set" in sql:
            return [(f"c{n}", "VARCHAR") for n in range(6)], self._described(tree)
        if "INFORMATION_SCHEMA.TABLES" in sql:
            tree = sqlglot.parse_one("SELECT table_name, table_type FROM information_schema.tables")
        try:
            result = self.duck.sql(tree.transform(_for_duckdb).sql("duckdb", identify=True))
            columns = [column.to_pylist() for column in result.to_arrow_table().columns]
        except duckdb.Error as error:
            raise self.driver.DatabaseError(str(error)) from None
        columns = [list(map(_in_microseconds, column)) for column in columns]
        if self.dialect == "oracle":
            columns = [list(map(with_time, column)) for column in columns]
        described = list(zip(result.columns, map(str, result.types), strict=True))
        return described, list(zip(*columns, strict=True))

    def _described(self, tree):
        try:
            columns, _ = self.answer(tree.find(exp.National).name)
        except self.driver.DatabaseError as error:
            return [(*[None] * 5, str(error))]
        scales = {"DECIMAL(20,2)": 2, "TIMESTAMP_MS": 3}
        return [(n, TYPES[t][0], 20, scales.get(t, 7), None, None) for n, t in columns]


def with_time(value):
    """Oracle's DATE has one."""
    return datetime.fromordinal(value.toordinal()) if type(value) is date else value


def _in_microseconds(value):
    """The drivers give Python's own datetime."""
    return value.to_pydatetime(warn=False) if hasattr(value, "to_pydatetime") else value


def _for_duckdb(node):
    """What sqlglot leaves as it is."""
    if isinstance(node, exp.Table):
        node.set("version", None)
    if isinstance(node, exp.DataType) and node.is_type("decimal", "bigdecimal"):
        return exp.DataType.build("decimal(38, 9)")
    if isinstance(node, exp.StrToTime) and node.this.name.endswith("+00:00"):
        return exp.cast(exp.Literal.string(node.this.name.replace(" +", "+")), "timestamptz")
    if isinstance(node, exp.Convert | exp.ToChar | exp.TimeToStr):
        inner = node.expression if isinstance(node, exp.Convert) else node.this
        text = exp.cast(inner.transform(_for_duckdb), "varchar").sql("duckdb")
        padded = f"regexp_replace({text}, '(\\.[0-9]+)$', '\\10')"
        return exp.Var(this=padded)
    if isinstance(node, exp.Literal) and node.is_number and len(node.name) > 38:
        return exp.cast(node, "double")
    if isinstance(node, exp.Add) and not node.right.is_number:
        texts = isinstance(node.right, exp.Substring | exp.National | exp.Literal)
        left = node.left.transform(_for_duckdb)
        return exp.DPipe(this=left, expression=node.right) if texts else node
    return node


class _Connection:
    outputtypehandler = None

    def __init__(self, server):
        self.server = server

    def cursor(self):
        return _Cursor(self.server)

    def rollback(self):
        self.server.sent.append("ROLLBACK")

    def commit(self):
        self.server.sent.append("COMMIT")

    def autocommit(self, on):
        assert not on

    def close(self):
        pass


class _Cursor:
    rowcount = -1

    def __init__(self, server):
        self.server = server

    def execute(self, sql):
        if self.server.dialect == "bigquery":
            sql, _ = self.server.driver.cursor._format_operation(sql, None)
        columns, self.rows = self.server.answer(sql)
        self.description = columns and [self._describe(*column) for column in columns]

    def _describe(self, name, kind):
        _, (code, precision, scale), bigquerys = TYPES.get(kind, TYPES["BIGINT"])
        if self.server.dialect == "oracle":
            code = getattr(self.server.driver, f"DB_TYPE_{code}")
            return name, code, None, None, precision, scale, True
        return name, bigquerys, None, None, None, None, True

    def fetchmany(self, size):
        taken, self.rows = self.rows[:size], self.rows[size:]
        return taken

    def fetchone(self):
        return next(iter(self.fetchmany(1)), None)

    def fetchall(self):
        return self.fetchmany(len(self.rows))

    def close(self):
        pass
