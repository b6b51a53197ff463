"""Rendered images and voxel grids of single objects, for the voxel models."""
