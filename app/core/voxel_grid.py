"""Occupancy grids, indexed by x, y and z. In labels, each voxel is 0 or 255."""

import numpy as np

from scanmend.app.core.layer_metadata import LabelOrigin, LayerMetadata, ReviewStatus
from scanmend.inference.voxels.views import GridBounds

OCCUPIED = 255
UNIT_CUBE = GridBounds(np.zeros(3), 1.0)


def create_voxel_layer(
    occupancy: np.ndarray, bounds: GridBounds | None, origin: LabelOrigin, status: ReviewStatus = "draft"
) -> tuple[np.ndarray, LayerMetadata]:
    """Convert the boolean N x N x N `occupancy` to a layer. `bounds` is None if its world position is unknown."""
    stored_bounds = None if bounds is None else (*bounds.centre.tolist(), bounds.side)
    return occupancy * np.uint8(OCCUPIED), LayerMetadata(
        origin, status, resolution=len(occupancy), grid_bounds=stored_bounds
    )


def get_grid_bounds(metadata: LayerMetadata) -> GridBounds | None:
    """Return the world bounds of a voxel layer, or None if they are unknown."""
    return GridBounds(np.array(metadata.grid_bounds[:3]), metadata.grid_bounds[3]) if metadata.grid_bounds else None


def resample_grid(values: np.ndarray, bounds: GridBounds, target_bounds: GridBounds, resolution: int) -> np.ndarray:
    """Resample the N x N x N `values` within `bounds` to a float32 grid of `resolution` within `target_bounds`.

    Upsampling is linear, and downsampling averages.
    """
    source_resolution, values = len(values), values.astype(np.float32)
    step = target_bounds.side / resolution * source_resolution / bounds.side
    for shift in (target_bounds.centre - bounds.centre) / bounds.side * source_resolution:
        positions = (np.arange(resolution) + 0.5 - resolution / 2) * step + shift + source_resolution / 2
        distances, kernel_width = np.abs(positions[:, None] - np.arange(source_resolution) - 0.5), max(step, 1)
        weights = (
            np.clip((kernel_width + 1) / 2 - distances, 0, 1)
            * ((positions > 0) & (positions < source_resolution))[:, None]
        )
        weights /= weights.sum(axis=1, keepdims=True).clip(1e-9)
        values = np.tensordot(values, weights.astype(np.float32), (0, 1))
    return values


def compute_voxel_centres(indices: np.ndarray, bounds: GridBounds, resolution: int) -> np.ndarray:
    """Return the N x 3 world positions of the N x 3 `indices` into a grid of `resolution` within `bounds`."""
    return ((indices + 0.5) / resolution - 0.5) * bounds.side + bounds.centre
