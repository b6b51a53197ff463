"""The appearance of the 3D views of scans, their legend and their clipping box."""
