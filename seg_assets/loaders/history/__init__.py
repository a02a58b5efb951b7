"""The history of a table: every version of every row, with the time in which it was valid."""
