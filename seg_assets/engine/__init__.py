"""Plans, reads, checks and publishes. Knows nothing of Dagster or the terminal."""
