"""Measurements on a scan: lines, regions, distance maps and the clipping slab."""
