"""Load, run, store and export models."""
