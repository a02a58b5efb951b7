"""The demo's source: made-up accounting documents and sales, in SQLite."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from datetime import date, datetime, time, timedelta
from pathlib import Path
from random import Random

DOCUMENTS = 50_000
SALES = 12_000

_SCHEMA = """
create table BKPF (
    MANDT text not null, BUKRS text not null, BELNR text not null, GJAHR integer not null,
    BLART text not null, BUDAT text not null, CPUDT text not null, CPUTM text not null,
    TCODE text not null, WAERS text not null, XBLNR text,
    primary key (MANDT, BUKRS, BELNR, GJAHR)
);
create index BKPF_CPUDT on BKPF (CPUDT);
create table sales (
    id integer primary key, sold_at timestamp not null, store text not null,
    items integer not null, amount decimal(10, 2) not null
);
create index sales_sold_at on sales (sold_at);
"""
_CURRENCIES = {"1000": "EUR", "2000": "GBP", "3000": "USD"}
_TRANSACTIONS = {"SA": "FB50", "KR": "FB60", "DR": "FB70", "RE": "MIRO", "KZ": "F110"}
_STORES = ("Lille", "Lyon", "Nantes", "Paris")

Row = tuple[str | int | None, ...]


def first_document(today: date) -> date:
    return date(today.year - 3, 1, 1)


def first_sale(today: date) -> date:
    return today - timedelta(days=29)


def write_database(path: Path, now: datetime) -> None:
    """Write the demo's SQLite database. Its rows end at `now`, a time in UTC with no zone."""
    random = Random(0)
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.executescript(_SCHEMA)
        connection.executemany(
            "insert into BKPF values (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", _documents(random, now)
        )
        connection.executemany("insert into sales values (?, ?, ?, ?, ?)", _sales(random, now))


def _documents(random: Random, now: datetime) -> Iterator[Row]:
    for number, entered in enumerate(_moments(random, first_document(now.date()), now, DOCUMENTS)):
        company = random.choice(list(_CURRENCIES))
        document_type = random.choice(list(_TRANSACTIONS))
        posted = entered - timedelta(days=random.randrange(5))
        yield (
            "100",
            company,
            f"{100_000_000 + number:010}",
            posted.year,
            document_type,
            f"{posted:%Y%m%d}",
            # SAP's way to say that there is no date.
            "00000000" if number % 1000 == 999 else f"{entered:%Y%m%d}",
            f"{entered:%H%M%S}",
            _TRANSACTIONS[document_type],
            _CURRENCIES[company],
            f"INV-{random.randrange(10**6):06}" if document_type in ("KR", "RE") else None,
        )


def _sales(random: Random, now: datetime) -> Iterator[Row]:
    for number, sold in enumerate(_moments(random, first_sale(now.date()), now, SALES), 1):
        items = random.randint(1, 8)
        amount = f"{items * random.randint(150, 2500) / 100:.2f}"
        yield number, f"{sold:%Y-%m-%d %H:%M:%S}", random.choice(_STORES), items, amount


def _moments(random: Random, first_day: date, now: datetime, count: int) -> list[datetime]:
    """Random times in ascending order, which are denser towards `now`."""
    start = datetime.combine(first_day, time())
    return sorted(start + (now - start) * random.random() ** 0.75 for _ in range(count))
