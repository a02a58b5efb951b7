"""Database sources: read the tables, views and queries of SQL databases."""
