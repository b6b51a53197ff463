"""Photogrammetry: estimate cameras, consistent masks and a coloured surface from photos of one object."""
