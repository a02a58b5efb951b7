"""Bring a destination up to date with a published table. Never reads the source."""
