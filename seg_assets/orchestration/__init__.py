"""A project as Dagster assets, jobs and sensors. They show what the lake holds."""
