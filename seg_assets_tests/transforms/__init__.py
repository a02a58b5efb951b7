import pytest

pytest.register_assert_rewrite("seg_assets_tests.transforms.shop")
