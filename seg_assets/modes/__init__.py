"""Segmentation modes. Each is a settings model that cuts a source into segments."""
