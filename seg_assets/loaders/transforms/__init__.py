"""Compute SQL transforms, and only the partitions whose inputs changed."""
