"""A sample project that needs no server and no network."""
