from dataclasses import dataclass

import pytest

from seg_assets_tests.servers import Database


@dataclass(frozen=True)
class Address:
    url: str


@pytest.fixture
def pg8000(postgres: Database) -> Address:
    """The `postgres` database, by a driver that takes the generic SQLAlchemy path."""
    pytest.importorskip("pg8000")
    return Address(postgres.url.replace("postgresql://", "postgresql+pg8000://"))
