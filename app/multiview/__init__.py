"""Alignment, labelling and meshing of overlapping scans."""
