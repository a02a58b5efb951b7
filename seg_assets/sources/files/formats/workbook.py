"""Read the cells of one sheet of a workbook, or explain why it cannot be read."""

import json
import pickle
import subprocess
import sys
import zipfile
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from seg_assets.core.errors import ConfigError, did_you_mean
from seg_assets.core.quoting import their_words
from seg_assets.sources.files.formats import sheet_process
from seg_assets.sources.files.formats.text import DAMAGED
from seg_assets.sources.files.options import MAX_RECORD_BYTES, bad_file

MAX_MEMORY_BYTES = 3 * 10**9
MAX_PART_BYTES = 2 * 10**9

_DAY_ZERO = datetime(1899, 12, 31)
_SIGNATURES = (b"PK", b"\xd0\xcf")  # of a zip archive, and of an OLE file


def sheet_cells(file: str, path: Path, sheet: str | int | None) -> list[list[Any]]:
    """The sheet's rows from its first. A row with no cells is an empty list."""
    if not find_spec("python_calamine"):
        raise ConfigError("Excel files need a reader: pip install 'seg-assets[excel]'")
    with path.open("rb") as stream:
        start = stream.read(1024)
    if _largest_part(path) >= MAX_PART_BYTES:
        problem = f"a part of it unpacks to {MAX_PART_BYTES // 10**9} GB or more, the limit."
        raise bad_file(file, None, f"{problem} Save the sheet as CSV.")
    rows, (outcome, details) = _read_in_process(path, sheet)
    match outcome:
        case "done":
            _restore_durations(rows)
            return rows
        case "several sheets":
            problem = f"it has the sheets {', '.join(details)}. Set `sheet`."
        case "no sheet":
            problem = f"it has no sheet {sheet}. {did_you_mean(str(sheet), details)}"
        case "long cell":
            problem = f"a cell is longer than {MAX_RECORD_BYTES >> 20} MB. Shorten it."
            raise bad_file(file, details, problem)
        case "unreadable" if "Cell limit exceeded" not in details:
            problem = _other_format(start) or (
                f"it is not a readable workbook ({their_words(details)}). Save it again."
            )
        case _:
            problem = (
                f"reading it takes more memory than is free, or than the limit of "
                f"{MAX_MEMORY_BYTES // 10**9} GB. Delete any stray cells far below or beside the "
                "data (Ctrl+End goes to the last one), or save the sheet as CSV."
            )
    raise bad_file(file, None, problem)


def duration_text(duration: timedelta) -> str:
    """A duration as Excel shows it in the format [h]:mm:ss, such as 37:30:00 or -3:00:00."""
    hours, rest = divmod(abs(duration), timedelta(hours=1))
    return f"{'-' if duration.days < 0 else ''}{hours}{str(rest).removeprefix('0')}"


def _largest_part(path: Path) -> int:
    """The size that a zipped workbook states for its largest part, known without unpacking it."""
    try:
        with zipfile.ZipFile(path) as archive:
            return max(part.file_size for part in archive.infolist())
    except (ValueError, *DAMAGED):  # an .xls file, or one whose fault calamine will name
        return 0


def _read_in_process(
    path: Path, sheet: str | int | None
) -> tuple[list[list[Any]], sheet_process.Message]:
    """Read a sheet in a child process, and return its rows and its last message.

    A process that ends without a last message ran out of memory.
    """
    limits = {"memory": MAX_MEMORY_BYTES, "longest": MAX_RECORD_BYTES}
    request = json.dumps({"path": str(path), "sheet": sheet, **limits})
    command, pipe = [sys.executable, "-P", sheet_process.__file__], subprocess.PIPE
    rows: list[list[Any]] = []
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as process:
        assert process.stdin and process.stdout
        try:
            with process.stdin:
                process.stdin.write(request.encode())
            with suppress(EOFError, pickle.UnpicklingError, MemoryError):
                while (message := pickle.load(process.stdout))[0] == "rows":
                    rows += message[1]
                return rows, message
            return [], ("memory", None)
        finally:
            process.kill()


def _restore_durations(rows: list[list[Any]]) -> None:
    """Turn dates of January 1900 among times of day back into durations of 24:00 and more."""
    filled = list(filter(None, rows))
    for at in range(len(filled[0]) if filled else 0):
        kinds = {type(row[at]) for row in filled}
        if time in kinds and kinds & {date, datetime}:
            for row in filled:
                if isinstance(cell := row[at], date) and (cell.year, cell.month) == (1900, 1):
                    row[at] = datetime.fromisoformat(cell.isoformat()) - _DAY_ZERO


def _other_format(start: bytes) -> str | None:
    """What a file that is only named as a workbook is, going by its first bytes."""
    if start.startswith(_SIGNATURES):
        return None
    text = start.decode(json.detect_encoding(start), "replace").lstrip().lower()
    if text.startswith(("<", "mime-version:")):
        kind = "XML" if text.startswith("<?xml") and "<html" not in text else "a web page (HTML)"
        return f"it is not a workbook, but {kind}. Open it in Excel, and save it as .xlsx."
    if "\0" in text:
        return None
    return "it is not a workbook, but text. Rename it to .csv, or set `format: csv`."
