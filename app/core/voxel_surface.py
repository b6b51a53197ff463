"""Extract surface meshes from occupancy grids."""

from itertools import product
from typing import NamedTuple

import numpy as np

from scanmend.app.core.voxel_grid import compute_voxel_centres
from scanmend.inference.voxels.views import GridBounds

_SMOOTHING_WEIGHTS = (0.9, -0.5, 0.9, -0.5, 0.9, -0.5, 0.6)
_MAX_VERTEX_SHIFT = 0.4
"""The limit of smoothing along each axis, in voxels."""
_MIN_FIELD_MAGNITUDE = 0.02


class VoxelSurface(NamedTuple):
    """The quad mesh of the exposed voxel faces."""

    corners: np.ndarray
    """N x 3 vertices, in voxels from the grid's minimum corner."""
    quads: np.ndarray
    """Q x 4 vertex indices, anticlockwise from outside."""
    voxel_indices: np.ndarray
    """The flat index of the voxel that each quad belongs to."""

    @property
    def triangles(self) -> np.ndarray:
        """The 2Q x 3 vertex indices, two triangles for each quad."""
        return self.quads[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)

    def compute_world_vertices(self, bounds: GridBounds, resolution: int) -> np.ndarray:
        """Return the N x 3 world positions of `corners`, for a grid of `resolution` within `bounds`."""
        return compute_voxel_centres(self.corners - 0.5, bounds, resolution)

    def smooth_vertices(self) -> VoxelSurface:
        """Apply Taubin smoothing. A vertex moves less than half a voxel, which preserves thin structures."""
        edge_starts, edge_ends = self.quads.ravel(), np.roll(self.quads, 1, axis=1).ravel()
        degrees, corners = np.bincount(edge_starts)[:, None], self.corners
        for weight in _SMOOTHING_WEIGHTS:
            means = np.column_stack([np.bincount(edge_starts, axis[edge_ends]) for axis in corners.T]) / degrees
            corners = np.clip(
                corners + weight * (means - corners), self.corners - _MAX_VERTEX_SHIFT, self.corners + _MAX_VERTEX_SHIFT
            )
        return self._replace(corners=corners)


def extract_voxel_surface(occupancy: np.ndarray) -> VoxelSurface:
    """Return the closed surface between the occupied and empty voxels of the N x N x N `occupancy`."""
    resolution, padded, unit_vectors = len(occupancy), np.pad(occupancy > 0, 1), np.eye(3, dtype=np.int64)
    quads, voxel_indices, strides = [], [], (resolution + 1) ** np.arange(2, -1, -1)
    for axis in range(3):
        tangent, bitangent = unit_vectors[(axis + 1) % 3], unit_vectors[(axis + 2) % 3]
        square = np.array([0 * tangent, tangent, tangent + bitangent, bitangent])
        for direction in (1, -1):
            voxel_indices.append(np.flatnonzero((padded & ~np.roll(padded, -direction, axis))[1:-1, 1:-1, 1:-1]))
            voxels = np.column_stack(np.unravel_index(voxel_indices[-1], occupancy.shape))
            quads.append(
                (voxels @ strides)[:, None] + (square[::direction] + unit_vectors[axis] * (direction > 0)) @ strides
            )
    corner_keys, corner_indices = np.unique(np.concatenate(quads), return_inverse=True)
    corners = np.column_stack(np.unravel_index(corner_keys, (resolution + 1,) * 3)).astype(float)
    return VoxelSurface(corners, corner_indices.reshape(-1, 4), np.concatenate(voxel_indices))


def extract_isosurface(field: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Extract a watertight, manifold mesh around the negative values of the 3D `field`. At least one is required.

    Return V x 3 vertices, in which a voxel's centre is its index, and F x 3 faces, anticlockwise from outside.
    """
    from skimage.measure import marching_cubes

    padded = np.pad(field.astype(np.float32), 1, constant_values=1)
    # A value of 0 would create coincident vertices, which STL cannot distinguish.
    padded[np.abs(padded) < _MIN_FIELD_MAGNITUDE] = _MIN_FIELD_MAGNITUDE
    vertices, faces, _, _ = marching_cubes(padded, 0)
    return vertices.astype(float) - 1, faces


def extract_manifold_surface(occupancy: np.ndarray, *, smooth: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the voxel faces of `occupancy` as a manifold mesh, in the form that `extract_isosurface` returns.

    Voxels that share only an edge or a corner are joined by filling another, as such a surface cannot be printed.
    """
    surface = extract_voxel_surface(_make_well_composed(occupancy > 0))
    surface = surface.smooth_vertices() if smooth else surface
    return surface.corners - 0.5, surface.triangles


def _make_well_composed(occupancy: np.ndarray) -> np.ndarray:
    """Return a copy of `occupancy` in which no two voxels of one value meet only at an edge or a corner."""
    occupancy = occupancy.copy()
    while True:
        previous_count = np.count_nonzero(occupancy)
        for axis in range(3):
            for flip in (1, -1):
                grid = np.moveaxis(occupancy, axis, 0)[:, ::flip]
                grid[:, :-1, 1:] |= grid[:, :-1, :-1] & grid[:, 1:, 1:] & ~grid[:, 1:, :-1]
        for step_x, step_y in product((1, -1), repeat=2):
            grid = occupancy[::step_x, ::step_y]
            first, *between, last = (
                grid[x:, y:, z:][: len(grid) - 1, : len(grid) - 1, : len(grid) - 1] for x, y, z in np.ndindex(2, 2, 2)
            )
            count = np.sum(between, axis=0, dtype=np.uint8)
            between[0] |= first & last & (count == 0)
            first |= ~last & (count == 6)
        if np.count_nonzero(occupancy) == previous_count:
            return occupancy
