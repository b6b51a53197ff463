"""Artefacts in the window."""
