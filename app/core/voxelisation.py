"""Voxelise a mesh as binvox does: the voxels that its surface intersects, and all that those enclose."""

import numpy as np
from scipy import ndimage

from scanmend.inference.geometry.kernels import compiled
from scanmend.inference.voxels.views import GRID_RESOLUTION, GridBounds


def voxelise_mesh(triangles: np.ndarray, resolution: int = GRID_RESOLUTION) -> tuple[np.ndarray, GridBounds]:
    """Return the occupancy by x, y and z of the F x 3 x 3 `triangles`, and its bounds. The mesh may have holes.

    The bounds are the smallest cube that is centred on the mesh's bounding box.
    """
    corners = np.ascontiguousarray(triangles.reshape(-1, 3).T)
    low, high = corners.min(axis=1), corners.max(axis=1)
    bounds = GridBounds((low + high) / 2, float((high - low).max()))
    # A face that lies exactly between two voxels marks only one of them.
    surface = _mark_intersected_voxels(
        (triangles - bounds.centre) * (0.9999 * resolution / bounds.side) + (resolution / 2 + 1e-4), resolution
    )
    empty_components = ndimage.label(np.pad(~surface, 1, constant_values=True))[0]
    return empty_components[1:-1, 1:-1, 1:-1] != empty_components[0, 0, 0], bounds


@compiled
def _mark_intersected_voxels(triangles: np.ndarray, resolution: int) -> np.ndarray:
    """Mark the voxels that `triangles`, in voxel coordinates, intersect. This is the separating axis test."""
    grid = np.zeros((resolution, resolution, resolution), np.bool_)
    axes, intervals, box = np.zeros((10, 3)), np.zeros((10, 2)), np.zeros((3, 2), np.int64)
    for corners in triangles:
        for axis in range(3):
            u, v = (axis + 1) % 3, (axis + 2) % 3
            box[axis, 0] = max(int(corners[:, axis].min()), 0)
            box[axis, 1] = min(int(corners[:, axis].max()) + 1, resolution)
            edge_u, edge_v = corners[1, u] - corners[0, u], corners[1, v] - corners[0, v]
            axes[0, axis] = edge_u * (corners[2, v] - corners[0, v]) - edge_v * (corners[2, u] - corners[0, u])
            for edge in range(3):
                axes[1 + 3 * axis + edge, u] = corners[edge, v] - corners[edge - 1, v]
                axes[1 + 3 * axis + edge, v] = corners[edge - 1, u] - corners[edge, u]
        for axis in range(10):
            axis_x, axis_y, axis_z = axes[axis, 0], axes[axis, 1], axes[axis, 2]
            radius = (abs(axis_x) + abs(axis_y) + abs(axis_z)) / 2
            intervals[axis, 0], intervals[axis, 1] = 1e30, -1e30
            for corner in range(3):
                projection = (
                    axis_x * (corners[corner, 0] - 0.5)
                    + axis_y * (corners[corner, 1] - 0.5)
                    + axis_z * (corners[corner, 2] - 0.5)
                )
                intervals[axis, 0] = min(intervals[axis, 0], projection - radius)
                intervals[axis, 1] = max(intervals[axis, 1], projection + radius)
        for x in range(box[0, 0], box[0, 1]):
            for y in range(box[1, 0], box[1, 1]):
                for z in range(box[2, 0], box[2, 1]):
                    for axis in range(10):
                        projection = axes[axis, 0] * x + axes[axis, 1] * y + axes[axis, 2] * z
                        if not intervals[axis, 0] <= projection <= intervals[axis, 1]:
                            break
                    else:
                        grid[x, y, z] = True
    return grid
