from seg_assets_tests.engine.conftest import clock

__all__ = ["clock"]
