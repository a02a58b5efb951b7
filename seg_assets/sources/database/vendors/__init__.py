"""Engines that are read through SQLAlchemy, with rules of their own for snapshots and types."""
