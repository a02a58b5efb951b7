"""Any other engine, streamed through its SQLAlchemy dialect."""
