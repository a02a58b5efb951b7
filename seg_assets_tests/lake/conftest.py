from seg_assets_tests.database.conftest import clock

__all__ = ["clock"]
