"""PostgreSQL, read by COPY under one exported snapshot."""
