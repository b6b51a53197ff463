"""Render a point cloud as a depth image, for code that needs a pixel grid."""

from dataclasses import dataclass

import cv2
import numpy as np

from scanmend.app.core.camera import Camera
from scanmend.app.core.chunked import iterate_chunks
from scanmend.app.core.point_cloud import CHUNK_SIZE, PointCloud
from scanmend.app.core.scan import Scan

_PIXEL_SIZE_IN_SPACINGS = 1.4
"""At this size, randomly distributed points leave few enough pixels empty that a 3 x 3 closing fills them."""
_MAX_IMAGE_SIZE = 1280
_MIN_IMAGE_SIZE = 16
_MAX_SLOPE = 2.0
"""The tangent of half the widest field of view."""
_FRAMED_PERCENTILES = 0.05, 99.95
_MARGIN_PX = 4
_STATISTICS_SAMPLE_SIZE = 20_000
_MIN_TOLERANCE_PX = 3.0
_MAX_THICKNESS_PX = 20.0
"""A point that is further behind the frontmost one of its pixel belongs to another surface."""
_TOLERANCE_IN_THICKNESSES = 4.0
_FAR_DEPTH = 1e30
_EMPTY_PIXEL_TOLERANCE = 0.99
"""Only a pixel at `_FAR_DEPTH` is further behind its neighbours than this fraction of its depth."""


@dataclass(frozen=True, eq=False)
class VirtualView:
    """The front surface of a cloud from one viewpoint. Create one with `render_view`."""

    scan: Scan
    pose: np.ndarray
    """4 x 4 from the camera frame to the cloud's local frame."""
    point_indices: np.ndarray
    """H x W: the index in the cloud of a point that represents each pixel, or -1 where `scan` has no depth."""
    relative_tolerance: float
    """A point is visible if its depth differs from its pixel's by less than this fraction."""

    @property
    def is_from_sensor(self) -> bool:
        """Whether the view is from the source's origin, and so is the one that the sensor had."""
        return not self.pose[:3, 3].any()

    def locate_points(self, points: np.ndarray) -> np.ndarray:
        """Return the flat pixel index of each of the N x 3 `points` in the local frame, or -1 if it is not visible."""
        pixels, depths = _project_points(points, self.pose, self.scan.camera, self.scan.shape)
        pixels[np.abs(self.scan.depth.take(pixels) - depths) >= np.float32(self.relative_tolerance) * depths] = -1
        return pixels

    def gather_values(self, values: np.ndarray) -> np.ndarray:
        """Return the H x W image of the cloud's per-point `values`, with 0 where there is no point."""
        return _gather_values(values, self.point_indices)


def render_view(cloud: PointCloud, indices: np.ndarray, pose: np.ndarray) -> VirtualView:
    """Render the points of `cloud` at `indices`, a uniform sample, from the 4 x 4 camera-to-local `pose`.

    The resolution follows the density of the sample.
    """
    points = cloud.get_points_at(indices)
    spacing = cloud.point_spacing * np.sqrt(np.count_nonzero(cloud.valid) / max(len(indices), 1))
    camera, shape = _frame_points(points[:: len(points) // _STATISTICS_SAMPLE_SIZE | 1], pose, spacing)
    pixels, depths = _project_points(points, pose, camera, shape)
    is_inside = pixels >= 0
    pixels, depths, indices = pixels[is_inside], depths[is_inside], indices[is_inside]
    front_depths = np.full(shape[0] * shape[1], _FAR_DEPTH, np.float32)
    np.minimum.at(front_depths, pixels, depths)
    offsets = 1 - front_depths[pixels] / depths
    tolerance = _estimate_tolerance(offsets[:: len(offsets) // _STATISTICS_SAMPLE_SIZE | 1], camera.fx)

    # The mean of the front layer is smoother than its minimum, which would exaggerate the noise.
    is_front = offsets < tolerance
    pixels = pixels[is_front]
    point_counts = np.bincount(pixels, minlength=len(front_depths))
    depth_sums = np.bincount(pixels, depths[is_front], len(front_depths))
    depth = np.divide(depth_sums, point_counts, out=front_depths, where=point_counts > 0).reshape(shape)
    point_indices = np.full(shape, -1, np.int32)
    point_indices.ravel()[pixels] = indices[is_front]
    # Every point was visible to its own sensor, so in that view a point far behind its neighbours is no gap.
    _fill_gaps(depth, point_indices, tolerance if pose[:3, 3].any() else _EMPTY_PIXEL_TOLERANCE)
    depth[point_indices < 0] = 0
    image = None if cloud.colours is None else _gather_values(cloud.colours, point_indices)
    return VirtualView(Scan(depth, camera, image), pose, point_indices, tolerance)


def _gather_values(values: np.ndarray, point_indices: np.ndarray) -> np.ndarray:
    image = values[point_indices]
    image[point_indices < 0] = 0
    return image


def _frame_points(points: np.ndarray, pose: np.ndarray, spacing: float) -> tuple[Camera, tuple[int, int]]:
    """Return a camera at `pose`, and an image shape, that contain nearly all of the N x 3 `points`."""
    points_camera = (points - pose[:3, 3]) @ pose[:3, :3]
    points_camera = points_camera[points_camera[:, 2] > 0]
    if not len(points_camera):
        return Camera(1, 1, 0, 0), (_MIN_IMAGE_SIZE, _MIN_IMAGE_SIZE)
    slopes = points_camera[:, :2] / points_camera[:, 2:]
    lower, upper = np.percentile(slopes, _FRAMED_PERCENTILES, axis=0).clip(-_MAX_SLOPE, _MAX_SLOPE)
    focal_length = float(np.median(points_camera[:, 2]) / (_PIXEL_SIZE_IN_SPACINGS * spacing))
    focal_length = min(focal_length, _MAX_IMAGE_SIZE / max(float((upper - lower).max()), 1e-9))
    size = np.maximum(np.ceil((upper - lower) * focal_length) + 2 * _MARGIN_PX, _MIN_IMAGE_SIZE)
    cx, cy = ((size - 1) / 2 - (lower + upper) / 2 * focal_length).tolist()
    return Camera(focal_length, focal_length, cx, cy), (int(size[1]), int(size[0]))


def _project_points(
    points: np.ndarray, pose: np.ndarray, camera: Camera, shape: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the flat pixel index of each of the N x 3 `points`, or -1 outside the image, and its depth."""
    intrinsics = np.array([[camera.fx, 0, camera.cx + 0.5], [0, camera.fy, camera.cy + 0.5], [0, 0, 1]])
    projection = (intrinsics @ np.linalg.inv(pose)[:3]).astype(np.float32)
    pixels, depths = np.empty(len(points), np.intp), np.empty(len(points), np.float32)
    with np.errstate(all="ignore"):
        for chunk in iterate_chunks(len(points), CHUNK_SIZE):
            x, y, z = projection[:, :3] @ points[chunk].T + projection[:, 3:]
            columns, rows = np.floor(x / z), np.floor(y / z)
            is_inside = (z > 0) & (columns >= 0) & (columns < shape[1]) & (rows >= 0) & (rows < shape[0])
            pixels[chunk], depths[chunk] = np.where(is_inside, rows * shape[1] + columns, -1), z
    return pixels, depths


def _estimate_tolerance(offsets: np.ndarray, focal_length: float) -> float:
    """Return the relative thickness of a surface, from the points' relative `offsets` behind the frontmost ones."""
    offsets = offsets[offsets < _MAX_THICKNESS_PX / focal_length]
    thickness = float(np.median(offsets)) if len(offsets) else 0.0
    return max(_MIN_TOLERANCE_PX / focal_length, _TOLERANCE_IN_THICKNESSES * thickness)


def _fill_gaps(depth: np.ndarray, point_indices: np.ndarray, relative_tolerance: float) -> None:
    """Close the gaps between points in the H x W `depth`, which are empty or show a surface further back."""
    closed_depth = cv2.morphologyEx(depth, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    rows, columns = np.nonzero(depth * np.float32(1 - relative_tolerance) > closed_depth)
    row_offsets, column_offsets = np.mgrid[-1:2, -1:2].reshape(2, 1, 9)
    neighbours = np.ravel_multi_index(
        (rows[:, None] + row_offsets, columns[:, None] + column_offsets), depth.shape, "clip"
    )
    nearest = np.abs(depth.take(neighbours) - closed_depth[rows, columns, None]).argmin(axis=1)
    sources = neighbours[np.arange(len(rows)), nearest]
    depth[rows, columns], point_indices[rows, columns] = depth.take(sources), point_indices.take(sources)
