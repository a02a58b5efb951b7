"""SQLite, where any column may hold any value."""
