"""Apply a user's edits of a voxel layer to the finer distance field of a mesh."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from scanmend.app.core.labels import Labels
from scanmend.app.core.layer_types import VOXELS
from scanmend.app.core.voxel_grid import compute_voxel_centres, resample_grid
from scanmend.app.tasks.voxels.prediction import VoxelPrediction
from scanmend.inference.stereo import fusion
from scanmend.inference.voxels.views import GridBounds

_MAX_DEVIATION = 0.1
"""The maximum distance between the fine surface and the predicted grid, as a fraction of the grid's edge length."""


@dataclass(frozen=True, eq=False)
class VoxelCorrections:
    """The voxels in which a corrected layer differs from the prediction, as boolean grids within `bounds`."""

    added: np.ndarray
    removed: np.ndarray
    bounds: GridBounds

    def list_added_corners(self) -> np.ndarray:
        """Return the lowest and the highest corner of each added voxel, as N x 3 world coordinates."""
        indices = np.argwhere(self.added)
        return compute_voxel_centres(np.concatenate([indices - 0.5, indices + 0.5]), self.bounds, len(self.added))

    def apply_to_field(self, field: np.ndarray, field_bounds: GridBounds) -> np.ndarray:
        """Return the signed distance `field` (negative inside) with removed voxels empty and added voxels full."""

        def convert_to_field(mask: np.ndarray) -> np.ndarray:
            occupancy = resample_grid(mask, self.bounds, field_bounds, len(field))
            return (0.5 - occupancy) * np.float32(2 * fusion.TRUNCATION_VOXELS)

        return np.minimum(np.maximum(field, -convert_to_field(self.removed)), convert_to_field(self.added))


def find_corrections(labels: Labels, prediction: VoxelPrediction) -> VoxelCorrections | None:
    """Compare the voxel layer with `prediction`, if a user drew it. Imported ground truth is not a correction."""
    metadata = labels.select_current().metadata.get(VOXELS.name)
    if metadata is None or metadata.origin != "drawn" or metadata.status == "skipped":
        return None
    aligned, margin = prediction.resample_to_layer(metadata), round(_MAX_DEVIATION * metadata.resolution)
    predicted, occupied = np.pad(aligned.mask, margin), np.pad(labels.values[VOXELS.name] > 0, margin)
    if np.array_equal(predicted, occupied):
        return None
    # Each region grows, or else a shell would remain around a removed one and a gap would separate an added one.
    added = _grow_region(occupied & ~predicted, ~occupied, margin)
    removed = _grow_region(predicted & ~occupied, occupied, margin)
    padded_bounds = GridBounds(aligned.cube.centre, aligned.cube.side * len(added) / metadata.resolution)
    return VoxelCorrections(added, removed, padded_bounds)


def _grow_region(region: np.ndarray, opposite: np.ndarray, max_distance: int) -> np.ndarray:
    """Return the voxels within `max_distance` of `region` that are no nearer to `opposite` than to `region`."""
    if not region.any():
        return region
    limit = ndimage.distance_transform_edt(~opposite).clip(max=max_distance) if opposite.any() else max_distance
    return ndimage.distance_transform_edt(~region) <= limit
