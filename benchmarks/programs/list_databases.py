"""List a project's databases and store that in the lake, without loading a table."""

import sys

from seg_assets.api import project_of
from seg_assets.commands.listing import listed

listed(project_of(sys.argv[1]), (), store=True)
