"""What a transform's SQL reads, and how it can be partitioned. The SQL is never rewritten."""
