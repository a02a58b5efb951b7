"""Column types for sources that have no catalogue: how text is typed, and how types widen."""
