"""The `seg-assets` command.

Every module here is cheap to import: a command imports the engine when it runs, and only `demo`
and `ui` import Dagster.
"""
