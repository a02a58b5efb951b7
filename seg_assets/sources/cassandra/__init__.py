"""The source that reads Cassandra tables, by token range or by partition key."""
