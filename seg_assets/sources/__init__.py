"""Sources. Each describes its rows and reads the slices that a mode cut."""
