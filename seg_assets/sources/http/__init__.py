"""The source that reads JSON APIs over HTTP."""
