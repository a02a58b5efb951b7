"""Tables that are read from a Kafka topic."""
