"""The engine in Dagster. The lake holds the truth, and Dagster mirrors it."""
