"""The loader for Kafka topics: each message becomes one row."""
