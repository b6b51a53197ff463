"""The display settings and tool options of the voxels task."""

from scanmend.widgets.session.display import Setting
from scanmend.widgets.tools.tool import Option

SMOOTH_SURFACE = Setting("smooth", False)
SLICE_AXIS = Setting("axis", 1)
SLICE_POSITION = Setting("level", 0.5)
"""The slice's position along `SLICE_AXIS`, as a fraction of the grid's edge."""
GRID_RESOLUTION = Setting[int | None]("resolution", None)
"""Voxels along each edge of the grid, or None for each image set's default."""

VOXEL_BRUSH_SIZE = Option("voxel_size", "Size in voxels", 1, "", 1, 31)
COLOUR_TOLERANCE = Option("colours", "Tolerance", 24, " levels", 1, 255)
MIRROR = Option("mirror", "Mirror across the slice's axis", False)
