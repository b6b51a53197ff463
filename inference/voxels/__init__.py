"""Reconstruct the occupancy grid of one object from images."""
