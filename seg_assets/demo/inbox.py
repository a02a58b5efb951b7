"""The demo's CSV files: three in the inbox, and a good and a broken one to drop in."""

import os
import time
from pathlib import Path

INBOX = "inbox"
SAMPLES = "samples"
ROWS_PER_FILE = 50

_HEADER = "return_id,returned_on,reason,refund"
_REASONS = ("damaged", "wrong size", '"late, not needed"', "changed mind")
_AGE_SECONDS = 3600


def write_files(folder: Path) -> None:
    broken = _lines(5)
    broken[2] += ",one field too many"
    files = {
        **{f"{INBOX}/returns_{day}.csv": _lines(day) for day in (1, 2, 3)},
        f"{SAMPLES}/returns_4.csv": _lines(4),
        f"{SAMPLES}/returns_broken.csv": broken,
    }
    # A run would wait for a fresh file to settle.
    written = time.time() - _AGE_SECONDS
    for name, lines in files.items():
        file = folder / name
        file.parent.mkdir(exist_ok=True)
        file.write_text("\n".join(lines) + "\n", encoding="utf-8")
        os.utime(file, (written, written))


def _lines(day: int) -> list[str]:
    ids = range(day * 1000, day * 1000 + ROWS_PER_FILE)
    rows = (
        f"{n},2026-03-{day:02},{_REASONS[n % len(_REASONS)]},{5 + n * 7 % 90}.{n * 13 % 100:02}"
        for n in ids
    )
    return [_HEADER, *rows]
