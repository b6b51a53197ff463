"""A directory of items, with their labels and settings."""
