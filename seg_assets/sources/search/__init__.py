"""The source that reads Elasticsearch and OpenSearch, at one point in time."""
