"""Each format gives chunks of text columns, or of typed ones where it has types."""
