"""The project: `segments.yaml` and the models it is read into."""
