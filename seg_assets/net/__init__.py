"""Time limits, connection slots and HTTP, for any source or destination."""
