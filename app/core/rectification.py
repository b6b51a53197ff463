"""Resampling of a distorted scan to a pinhole grid, for algorithms that index images by the pinhole equations."""

from dataclasses import dataclass, replace
from functools import lru_cache

import cv2
import numpy as np

from scanmend.app.core.camera import Camera
from scanmend.app.core.scan import Scan

_MAX_MARGIN = 0.5
"""How far the pinhole grid may extend beyond each edge of the scan, as a fraction of the scan's size."""
_MAX_SMOOTH_RANGE = 12
"""The largest depth range in a 3 x 3 neighbourhood, in pixel widths, that is interpolated and not taken as an edge."""


@dataclass(frozen=True, eq=False)
class Rectification:
    """The mapping between the pixels of a distorted camera and those of a pinhole camera with the same frame."""

    pinhole: Camera
    source_pixels: np.ndarray
    """For each pinhole pixel, its column and row in the distorted image: H' x W' x 2 float32."""
    target_pixels: np.ndarray
    """For each distorted pixel, its column and row in the pinhole image: H x W x 2 float32."""

    def rectify(self, image: np.ndarray) -> np.ndarray:
        """Resample the distorted `image` by nearest neighbour. Pixels outside it are 0."""
        return _remap_nearest(image, self.source_pixels, cv2.BORDER_CONSTANT)

    def restore(self, image: np.ndarray) -> np.ndarray:
        """Resample the pinhole `image` to the distorted grid by nearest neighbour."""
        return _remap_nearest(image, self.target_pixels, cv2.BORDER_REPLICATE)


@lru_cache(maxsize=2)
def get_rectification(camera: Camera, shape: tuple[int, int]) -> Rectification:
    """Return the rectification that covers the field of view of `camera` for an image of `shape`."""
    size = np.array(shape[::-1])
    x, y = camera.compute_rays(shape)
    target_pixels = cv2.merge([x * np.float32(camera.fx) + camera.cx, y * np.float32(camera.fy) + camera.cy])
    border = np.concatenate([target_pixels[0], target_pixels[-1], target_pixels[:, 0], target_pixels[:, -1]])
    start = np.floor(np.maximum(border.min(axis=0), -_MAX_MARGIN * size))
    stop = np.ceil(np.minimum(border.max(axis=0), (1 + _MAX_MARGIN) * size)) + 1
    pinhole = camera.pinhole.crop_intrinsics(*start.tolist())
    width, height = np.maximum(stop - start, 1).astype(int)
    rays = pinhole.unproject_depth(np.ones((height, width), np.float32))
    return Rectification(
        pinhole, camera.project_points(rays).astype(np.float32), target_pixels - start.astype(np.float32)
    )


def rectify_scan(scan: Scan) -> Scan:
    """Return `scan` on a pinhole grid in the same camera frame; an undistorted `scan` is returned as it is."""
    if not scan.camera.distortion:
        return scan
    rectification = get_rectification(scan.camera, scan.shape)
    # Nearest-neighbour sampling would add steps to slopes, and interpolation would add points across edges.
    depth_range = cv2.morphologyEx(scan.depth, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    is_smooth = rectification.rectify(
        depth_range < scan.depth * np.float32(_MAX_SMOOTH_RANGE / scan.camera.focal_length)
    )
    depth = np.where(is_smooth, _remap_linear(scan.depth, rectification), rectification.rectify(scan.depth))
    picture = None if scan.picture is None else _remap_linear(scan.picture, rectification)
    return replace(scan, depth=depth, camera=rectification.pinhole, picture=picture, cloud=None, source_pixels=None)


def rectify_labels(scan: Scan, labels: np.ndarray) -> np.ndarray:
    """Move H x W `labels` from the grid of `scan` to that of `rectify_scan(scan)`."""
    return get_rectification(scan.camera, scan.shape).rectify(labels) if scan.camera.distortion else labels


def restore_labels(scan: Scan, labels: np.ndarray) -> np.ndarray:
    """Move `labels` from the grid of `rectify_scan(scan)` to that of `scan`; pixels without a point get 0."""
    if not scan.camera.distortion:
        return labels
    return get_rectification(scan.camera, scan.shape).restore(labels) * scan.valid


def _remap_linear(image: np.ndarray, rectification: Rectification) -> np.ndarray:
    columns, rows = cv2.split(rectification.source_pixels)
    return cv2.remap(image, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _remap_nearest(image: np.ndarray, pixels: np.ndarray, border_mode: int) -> np.ndarray:
    columns, rows = cv2.split(pixels)
    values = image.view(np.uint8) if image.dtype == bool else image
    return cv2.remap(values, columns, rows, cv2.INTER_NEAREST, borderMode=border_mode).view(image.dtype)
