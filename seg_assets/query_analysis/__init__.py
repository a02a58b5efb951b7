"""Analyse a transform's SQL: what it reads, and how it can be partitioned. It is not rewritten."""
