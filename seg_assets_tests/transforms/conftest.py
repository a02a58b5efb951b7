import pytest

from seg_assets.loaders.database import patch_job
from seg_assets.loaders.transforms import equal_chunks
from seg_assets_tests.transforms.shop import Shop


@pytest.fixture
def shop(sandbox, sqlite):
    return Shop(sandbox, sqlite).fill()


@pytest.fixture
def patch_files(monkeypatch):
    """Small tables take the ways that only large ones would."""
    monkeypatch.setattr(patch_job, "_FEWEST_ROWS_FOR_PATCH_FILES", 0)
    monkeypatch.setattr(equal_chunks, "LEAST_ROWS", 0)
