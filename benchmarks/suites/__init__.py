"""One suite a file, found by name.

A suite has a one-line docstring, a default TPC-H `SCALE`, and `cases(bench, scale)`, which only
describes its cases: no server starts and no data is loaded until one of them runs.
"""
