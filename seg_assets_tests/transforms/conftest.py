import pytest

from seg_assets_tests.transforms.shop import Shop


@pytest.fixture
def shop(sandbox, sqlite):
    return Shop(sandbox, sqlite).fill()
