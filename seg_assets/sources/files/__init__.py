"""The source that reads files: finding them, and parsing each format."""
