"""Tables, views and queries of SQL databases."""
