"""Do what a code location does when it loads, and print how many bytes it sends: CONFIG."""

import os
import sys

from dagster._core.remote_representation.external_data import RepositorySnap
from dagster._serdes import serialize_value

import seg_assets

repository = seg_assets.load_definitions(sys.argv[1]).get_repository_def()
repository.load_all_definitions()
print(len(serialize_value(RepositorySnap.from_def(repository))), flush=True)
os._exit(0)  # a code location does not end, so freeing all this is no part of loading
