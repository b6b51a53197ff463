"""A lattice of 3D points with their projections into each image, so that comparing masks takes only lookups."""

from collections.abc import Mapping

import cv2
import numpy as np

from scanmend.app.core.photo import Photo
from scanmend.app.core.voxel_grid import compute_voxel_centres
from scanmend.inference.voxels.views import GridBounds

_SPACINGS_PER_PIXEL = 1.3
"""Width of a coarse pixel in point spacings. It exceeds 1 so that a solid's projection has no gaps."""
_MASK_THRESHOLD = 80
"""Mean mask value, out of 255, above which a coarse pixel is foreground."""
_MARGIN_SPACINGS = 2


class ProjectedLattice:
    """A cubic lattice, projected into coarse images whose pixels are about as wide as its spacing.

    A coarse mask is a flat boolean array with one extra entry at the end, for all points outside the image.
    """

    def __init__(self, photos: Mapping[int, Photo], bounds: GridBounds, resolution: int) -> None:
        """Project `resolution` points along each edge of `bounds` into `photos`, which are keyed by image index."""
        self._spacing = bounds.side / resolution
        points = compute_voxel_centres(np.indices((resolution,) * 3).reshape(3, -1).T, bounds, resolution).T.astype(
            np.float32
        )
        self._points = points
        self.sizes: dict[int, tuple[int, int]] = {}
        """For each image index, the (width, height) of its coarse image."""
        self.pixels: dict[int, np.ndarray] = {}
        """For each image index, the flat coarse pixel index of each point."""
        for index, photo in photos.items():
            assert photo.camera
            distance = np.linalg.norm(photo.camera.position - bounds.centre)
            scale = min(distance * resolution / (_SPACINGS_PER_PIXEL * bounds.side * photo.camera.focal_length), 1)
            width, height = self.sizes[index] = (
                max(round(photo.size[0] * scale), 1),
                max(round(photo.size[1] * scale), 1),
            )
            projection = photo.camera.resize_intrinsics((width, height)).projection.astype(np.float32)
            x, y, depth = projection[:, :3] @ points + projection[:, 3:]
            columns, rows = (np.rint(coordinate / depth.clip(1e-9)) for coordinate in (x, y))
            is_in_image = (columns >= 0) & (columns < width) & (rows >= 0) & (rows < height) & (depth > 0)
            self.pixels[index] = np.where(is_in_image, rows * width + columns, width * height).astype(np.int32)

    def retain_points(self, selection: np.ndarray) -> None:
        """Remove the points for which the boolean array `selection` is False."""
        self.pixels = {index: pixels[selection] for index, pixels in self.pixels.items()}
        self._points = self._points[:, selection]

    def compute_bounds(self, selection: np.ndarray) -> GridBounds:
        """Return the bounds of the points in the boolean array `selection`, with a margin."""
        low, high = self._points[:, selection].min(axis=1), self._points[:, selection].max(axis=1)
        return GridBounds(
            (low + high).astype(float) / 2, float((high - low).max()) + 2 * _MARGIN_SPACINGS * self._spacing
        )

    def downsample_mask(self, index: int, mask: np.ndarray, *, extends_outside: bool = False) -> np.ndarray:
        """Convert an H x W uint8 `mask` to a coarse mask.

        If `extends_outside`, points outside the image are foreground.
        """
        return np.append(
            cv2.resize(mask, self.sizes[index], interpolation=cv2.INTER_AREA) > _MASK_THRESHOLD, extends_outside
        )

    def compute_silhouette(self, index: int, selection: np.ndarray) -> np.ndarray:
        """Return the coarse mask that the points in the boolean array `selection` cover in image `index`."""
        width, height = self.sizes[index]
        covered = np.zeros(width * height + 1, bool)
        covered[self.pixels[index][selection]] = True
        return covered

    def to_image(self, index: int, coarse_mask: np.ndarray) -> np.ndarray:
        """Return `coarse_mask` as a 2D uint8 array of 0 and 1."""
        return coarse_mask[:-1].reshape(self.sizes[index][::-1]).view(np.uint8)
