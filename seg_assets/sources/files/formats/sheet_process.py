"""The program that reads one sheet of a workbook, in a process of its own with limited memory.

calamine allocates every cell up to a sheet's last one, and aborts its process if it cannot. A
workbook of 1 KB can ask for any amount. This file imports nothing of ours, so it starts quickly.

It reads a request as JSON from standard input, and writes pickled pairs to standard output:
`("rows", rows)` any number of times, and then `("done", None)` or a problem and its details.
"""

import json
import pickle
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

Message = tuple[str, Any]

_CELLS_A_MESSAGE = 50_000


def main() -> None:
    request = json.load(sys.stdin)
    # Windows has no such limits, macOS may refuse them, and a lower one may be in force.
    with suppress(ImportError, ValueError, OSError):
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        soft, hard = resource.getrlimit(resource.RLIMIT_AS)
        if soft == resource.RLIM_INFINITY or soft > request["memory"]:
            resource.setrlimit(resource.RLIMIT_AS, (request["memory"], hard))
    send = partial(pickle.dump, file=sys.stdout.buffer, protocol=5)
    try:
        for message in _messages(request["path"], request["sheet"], request["longest"]):
            send(message)
    except MemoryError:
        send(("memory", None))
    except BaseException as error:  # a panic in calamine is no Exception
        send(("unreadable", str(error)))


def _messages(path: str, wanted: str | int | None, longest: int) -> Iterator[Message]:
    from python_calamine import CalamineWorkbook, CellError, SheetVisibleEnum

    with open(path, "rb") as stream:
        book = CalamineWorkbook.from_filelike(stream)
    names, opened = book.sheet_names, partial(book.get_sheet_by_name, load_merged_cells=False)
    if wanted is None:
        visible = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        used = [name for name in visible if len(visible) == 1 or opened(name).height]
        if len(used) > 1:
            yield "several sheets", used
            return
        wanted = (used or names)[0]
    elif isinstance(wanted, int) and str(wanted) not in names and 1 <= wanted <= len(names):
        wanted = names[wanted - 1]
    if str(wanted) not in names:
        yield "no sheet", names
        return

    sheet = opened(str(wanted))
    margin = [""] * (sheet.start[1] if sheet.start else 0)  # which `iter_rows` leaves out
    rows: list[list[Any]] = []
    stored: Iterator[Any] = sheet.iter_rows(preserve_errors=True)
    for line, row in enumerate(stored, 1):
        if row.count("") == len(row):
            rows.append([])
        elif any(type(cell) is str and len(cell) > longest for cell in row):
            yield "long cell", line
            return
        else:
            rows.append(margin + [cell.value if type(cell) is CellError else cell for cell in row])
        if len(rows) * (len(margin) + len(row)) >= _CELLS_A_MESSAGE:
            yield "rows", rows
            rows = []
    yield "rows", rows
    yield "done", None


if __name__ == "__main__":
    main()
