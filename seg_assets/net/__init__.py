"""Network plumbing for any source or destination: HTTP, timeouts and connection slots."""
