"""Escape the texts of a CSV file that a spreadsheet would run as formulas.

Excel runs a cell that starts with `=`, `+`, `-` or `@`, Google Sheets one that starts with `=` or
`+`, and LibreOffice one that starts with `=`. Each may trim the cell first. An apostrophe in front
makes the cell text. Numbers, phone numbers and handles can call nothing, and are left as they are.

The patterns are for RE2, and DuckDB applies them while it writes.
"""

from collections.abc import Sequence

import duckdb

from seg_assets.sql.dialect import DUCKDB

_BLANKS = r"[\pZ\p{Cc}\p{Cf}]*"
# East Asian versions of Excel also take the full-width forms.
_EQUALS, _SIGN, _AT = r"[=\x{ff1d}]", r"[-+\x{ff0b}\x{ff0d}]", r"[@\x{ff20}]"
_OPEN = r"[(\x{ff08}]"
_CALL = rf"(?:[\pL\pN]{_OPEN}|\|.*!)"  # SUM(…), or another program by DDE: cmd|…!A0

_STARTS_AS_FORMULA = (
    rf"(?s)^{_BLANKS}(?:{_EQUALS}."
    rf'|{_SIGN}.*[\pL\pN"]'
    rf"|{_AT}(?:[\pL\pN_.@+=\s-]*\s\(.*\)\s*$|.*{_CALL}))"
)
_QUANTITY = r"[-+] ?\p{Sc}? ?[.,]?\d(?:\d*[eE][-+]\d|[\pL\pN\pZ\p{Sc}.,':%°])*"
_PHONE_NUMBER = r"\+[\d\pZ()./-]{7,}(?:,? ?(?:x|ext\.?|#) ?\d+)?"
_HARMLESS = rf"(?i)^\s*(?:{_QUANTITY}|{_PHONE_NUMBER}|[-+]inf(?:inity)?)\s*$"
# CSV does not quote a field for a semicolon or a tab. But LibreOffice offers to split at both, and
# Excel splits at semicolons in much of Europe, so what follows one may start a cell.
_AFTER_SEPARATOR = r'([;\t])([ "]*=[^;\t]|"*[-+@][^;\t]*?(?:\w\(|\|[^;\t]*!))'

_COUNTER = "seg_assets_escaped"
_NEVER_TEXT = ("date", "time", "interval", "uuid")


class FormulaEscaper:
    """Writes the SQL that escapes formulas on one connection, and counts the texts it changed."""

    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self._connection = connection
        connection.execute(f"CREATE TEMP SEQUENCE {_COUNTER}")

    def column(self, text: str, type_id: str, *, counted: bool = True) -> str:
        """SQL that escapes the expression `text`, which was cast from the type `type_id`.

        DuckDB runs a query with a `counted` column in one thread.
        """
        if type_id.startswith(_NEVER_TEXT):
            return text

        def matches(pattern: str) -> str:
            return f"regexp_matches({text}, {DUCKDB.text(pattern)})"

        # A quick test that clears nearly every value without a regular expression.
        plain = (
            f"(ascii({text}) BETWEEN 65 AND 122 OR ascii({text}) BETWEEN 48 AND 57) "
            f"AND NOT contains({text}, ';') AND NOT contains({text}, chr(9))"
        )
        starts = f"({matches(_STARTS_AS_FORMULA)} AND NOT {matches(_HARMLESS)})"
        rest = rf"regexp_replace({text}, {DUCKDB.text(_AFTER_SEPARATOR)}, '\1''\2', 'g')"
        count = f"nextval('{_COUNTER}')" if counted else "1"
        return (
            f"CASE WHEN {text} IS NULL OR ({plain}) THEN {text} "
            f"WHEN NOT ({starts} OR {matches(_AFTER_SEPARATOR)}) THEN {text} "
            f"WHEN {count} > 0 THEN if({starts}, '''', '') || {rest} END"
        )

    def header(self, names: Sequence[str]) -> list[str]:
        """Escape the column names for a CSV header."""
        sql = f"SELECT {self.column('name', 'varchar')} FROM unnest(?::varchar[]) header(name)"
        return [name for (name,) in self._connection.execute(sql, [list(names)]).fetchall()]

    def count(self) -> int:
        """How many texts were escaped. Ask once, after the last row has been read."""
        [(next_number,)] = self._connection.execute(f"SELECT nextval('{_COUNTER}')").fetchall()
        return int(next_number) - 1
