"""The `seg-assets` command line, with a module for each command.

Every module here is cheap to import: a command imports what does its work when it runs, and only
`demo` and `ui` import Dagster.
"""
