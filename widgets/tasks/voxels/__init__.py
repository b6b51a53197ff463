"""Image sets and their voxels in the window."""
