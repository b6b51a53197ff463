"""The user interface of each task."""
