"""The versions that an earlier release published can be listed, compared and restored."""

import pytest

import seg_assets
from seg_assets.commands.log import log
from seg_assets.commands.restore import restore
from seg_assets.core.errors import LoadError
from seg_assets_tests.stored.write import rows_of


@pytest.mark.parametrize("name", ["daily", "prices", "ranged", "totals"])
def test_a_stored_version_is_restored(stored, name):
    versions = [seg_assets.read_table(name, at=number) for number in (1, 0)]
    assert [entry.rows for entry in log(stored.project, name)] == list(map(len, versions))
    differ = rows_of(versions[0]) != rows_of(versions[1])
    assert bool(len(seg_assets.read_changes(name))) == differ

    restore(stored.project, name, 0, allow_shrink=True)

    assert rows_of(seg_assets.read_table(name)) == rows_of(versions[1])


def test_a_version_whose_manifest_was_not_kept_can_only_be_read(stored):
    min(stored.folder.glob("lake/daily/_segments/manifests/*")).unlink()

    assert len(seg_assets.read_table("daily", at=0))
    with pytest.raises(LoadError, match=r"manifest of version 0 of daily is missing.*query --at 0"):
        restore(stored.project, "daily", 0)
