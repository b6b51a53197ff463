"""Edits of the voxel layer."""

from dataclasses import dataclass

import numpy as np

from scanmend.app.core.voxel_grid import OCCUPIED
from scanmend.app.editing.layer_editor import LayerEditor


@dataclass(frozen=True, eq=False)
class VoxelEditor(LayerEditor):
    """Edits a cubic grid, indexed by x, y and z. Edits have no effect until there are labels or a prediction."""

    def paint_voxels(self, indices: np.ndarray, *, erase: bool, mirror_axis: int | None = None) -> None:
        """Fill the voxels at the flat `indices`, or empty them if `erase`.

        Their reflections about the grid's centre along `mirror_axis`, if given, change too.
        """
        if not self.metadata.resolution:
            return
        if mirror_axis is not None:
            coordinates = np.array(np.unravel_index(indices, self.values.shape))
            coordinates[mirror_axis] = len(self.values) - 1 - coordinates[mirror_axis]
            indices = np.union1d(indices, np.ravel_multi_index(tuple(coordinates), self.values.shape))
        value = 0 if erase else OCCUPIED
        if (self.values.ravel()[indices] != value).any():
            self._apply_change(indices, value, self.metadata)

    def mirror_half(self, axis: int, slice_index: int) -> None:
        """Reflect the half of the grid that contains `slice_index` along `axis` onto the other half."""
        if not self.metadata.resolution:
            return
        resolution = len(self.values)
        is_source = (np.arange(resolution) < resolution / 2) == (slice_index < resolution / 2)
        mirrored = np.where(np.moveaxis(is_source[:, None, None], 0, axis), self.values, np.flip(self.values, axis))
        if len(indices := np.flatnonzero(mirrored != self.values)):
            self._apply_change(indices, mirrored.ravel()[indices], self.metadata)
