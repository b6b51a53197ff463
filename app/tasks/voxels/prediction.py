"""The prediction of a voxel model for an image set."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from scanmend.app.core.layer_metadata import LayerMetadata
from scanmend.app.core.prediction import MaskPrediction
from scanmend.app.core.voxel_grid import create_voxel_layer, get_grid_bounds, resample_grid
from scanmend.inference.voxels.views import GridBounds


@dataclass(frozen=True, eq=False)
class VoxelPrediction(MaskPrediction):
    """An occupancy grid. `probability` is a float32 cube, indexed by x, y and z."""

    cube: GridBounds
    """The bounds of the grid, in the world frame of `cameras`."""
    has_world_frame: bool = False
    """Whether `cube` is in the ground truth's world frame. If not, grids are compared voxel by voxel."""
    cameras: Mapping[int, np.ndarray] = field(default_factory=dict)
    """3 x 4 projections to the images at their working size, by image index."""
    up: np.ndarray = field(default_factory=lambda: np.array([0.0, 1, 0]))
    """The world axis that points up, as a unit vector."""
    notes: tuple[str, ...] = ()
    """Messages on how the cameras were estimated, and which images were excluded or had their masks replaced."""
    has_exact_cameras: bool = False
    """Whether `cameras` are accurate enough for stereo matching."""
    camera_warnings: tuple[str, ...] = ()
    """Those of `notes` that say why `cameras` may be wrong. It is empty if they were given or verified."""

    @property
    def metadata(self) -> LayerMetadata:
        """The metadata of a voxel layer that stores this prediction."""
        return create_voxel_layer(self.mask, self.cube, "prediction")[1]

    def resample_to_layer(self, metadata: LayerMetadata) -> VoxelPrediction:
        """Return the prediction at the resolution in `metadata`, and within its bounds if `has_world_frame`."""
        bounds = (get_grid_bounds(metadata) if self.has_world_frame else None) or self.cube
        probability = resample_grid(self.probability, self.cube, bounds, metadata.resolution)
        return replace(self, probability=probability, cube=bounds)
