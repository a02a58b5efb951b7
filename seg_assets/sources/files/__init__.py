"""Files: where they are, how each format is read, and what their values mean."""
