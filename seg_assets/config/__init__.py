"""Reading a project's `segments.yaml` into models, and checking it."""
