"""Load a table of a database: survey its segments under one snapshot, and read what changed."""
