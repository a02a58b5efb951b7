"""The steps of a run, which are the same for every kind of table."""
