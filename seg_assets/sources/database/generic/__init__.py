"""Engines with no code of their own here, which are read through their SQLAlchemy dialect."""
