"""Restore thin structures that errors in masks, cameras and depths have eroded from a signed distance field."""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy import ndimage

from scanmend.inference.geometry.kernels import compiled
from scanmend.inference.stereo.fusion import TRUNCATION_VOXELS, project_voxel

_MIN_PENETRATION = 0.5
"""Depth in voxels to which each ray through a mask should enter the solid."""
_ITERATION_COUNT = 2
_TRUNCATION_MARGIN = 0.3
"""Voxels whose distance is within this of the truncation distance are skipped."""


def restore_silhouettes(field: np.ndarray, masks: Sequence[np.ndarray], projections: Sequence[np.ndarray]) -> None:
    """Lower the signed distance `field` in place until its solid covers the S x S boolean `masks`.

    A ray that misses the solid proposes a correction at its closest voxels, and each voxel gets its second largest
    correction, so two views must agree. `projections` map voxel indices to mask pixels, which are about one voxel wide.
    """
    for _ in range(_ITERATION_COUNT):
        voxels = np.argwhere(field < TRUNCATION_VOXELS - _TRUNCATION_MARGIN).astype(np.int16)
        values = field[*voxels.T]
        largest_corrections = np.zeros((2, len(voxels)), np.float32)
        for mask, projection in zip(masks, projections, strict=True):
            pixels = _project_voxels(voxels, projection, len(mask))
            min_distances = np.full(mask.size + 1, TRUNCATION_VOXELS, np.float32)
            np.minimum.at(min_distances, pixels, values)
            # Opening fills the gaps between projected voxel centres without moving the contour.
            opened = cv2.morphologyEx(min_distances[:-1].reshape(mask.shape), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
            miss_distances = np.append(np.where(mask & (opened > 0), opened, -TRUNCATION_VOXELS), -TRUNCATION_VOXELS)[
                pixels
            ]
            correction = np.where(
                (miss_distances > 0) & (values < miss_distances + _MIN_PENETRATION),
                miss_distances + _MIN_PENETRATION,
                0,
            )
            largest_corrections[1] = np.maximum(largest_corrections[1], np.minimum(largest_corrections[0], correction))
            largest_corrections[0] = np.maximum(largest_corrections[0], correction)
        offsets = np.zeros_like(field)
        offsets[*voxels.T] = largest_corrections[1]
        field -= ndimage.uniform_filter(ndimage.maximum_filter(offsets, 3), 3, output=offsets)


@compiled
def _project_voxels(voxels: np.ndarray, projection: np.ndarray, image_size: int) -> np.ndarray:
    """Return the flat pixel indices of N x 3 `voxels` in a square image, with `image_size**2` for those outside it."""
    pixels = np.full(len(voxels), image_size * image_size, np.int32)
    for index in range(len(voxels)):
        u, v, _ = project_voxel(projection, voxels[index, 0], voxels[index, 1], voxels[index, 2])
        if 0 <= u < image_size - 1 and 0 <= v < image_size - 1:
            pixels[index] = int(v + 0.5) * image_size + int(u + 0.5)
    return pixels
