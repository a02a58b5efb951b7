"""Load files: each is read on its own, and its types are found as it is read."""
