"""Restore the pixel grid of an unorganized cloud whose points lie on the rays of one pinhole camera."""

from typing import NamedTuple

import numpy as np

from scanmend.app.core.camera import Camera, transform_points

_OPENGL_TO_CAMERA = np.diag([1.0, -1, -1, 1])
"""RealSense Viewer saves in OpenGL's camera frame, which looks along -z."""

# Stored labels are indexed by the grid, so a change to any of these values invalidates them.
_MAX_GRID_SIZE = 8192
_SENSOR_SIZES = ((640, 480), (848, 480), (1280, 720), (1032, 772), (2064, 1544))
_MIN_SENSOR_COVERAGE = 0.3
_SENSOR_TOLERANCE_PX = 0.01
_LATTICE_SAMPLE_SIZE = 200_000
_MIN_LATTICE_GAP_COUNT = 4
_MAX_LATTICE_RESIDUAL_PX = 0.25
_MIN_PIXELS_PER_POINT = 0.5
"""With fewer pixels than this, a cloud cannot have come from the camera."""


class GridAssignment(NamedTuple):
    """A grid of `shape` (height, width) for a cloud, with its camera."""

    shape: tuple[int, int]
    pixels: np.ndarray
    """Each point's flat pixel index, or -1 if it is occluded or invalid."""
    camera: Camera
    pose: np.ndarray
    """4 x 4 from the camera frame to the points' frame, in their unit."""


def may_have_grid(points: np.ndarray, valid: np.ndarray, camera: Camera | None) -> bool:
    """Return False if a sample of the N x 3 `points` rules out a grid. This is much faster than `restore_grid`."""
    point_count = np.count_nonzero(valid)
    stride = point_count // _LATTICE_SAMPLE_SIZE | 1
    sample = points[::stride] if point_count == len(points) else points[np.flatnonzero(valid)[::stride]]
    if (viewpoint := _find_viewpoint(sample, camera)) is None:
        return False
    pose, grid_camera = viewpoint
    size = np.ptp(grid_camera.project_points(transform_points(pose, sample.astype(np.float64))), axis=0) + 1
    return bool(size.prod() >= _MIN_PIXELS_PER_POINT * point_count)


def restore_grid(points: np.ndarray, valid: np.ndarray, camera: Camera | None) -> GridAssignment | None:
    """Assign a pixel to each of the N x 3 `points` that is `valid`, using `camera` if it is known, or return None.

    Points from one pinhole camera lie on evenly spaced rays, which determine the original grid.
    """
    if (viewpoint := _find_viewpoint(points[valid], camera)) is None:
        return None
    return rasterize_points(points, valid, *viewpoint, is_sensor=True, has_true_centre=viewpoint[1] == camera)


def rasterize_points(
    points: np.ndarray, valid: np.ndarray, pose: np.ndarray, camera: Camera, *, is_sensor: bool, has_true_centre: bool
) -> GridAssignment:
    """Give each pixel of `camera`, at the camera-to-points `pose`, to the frontmost of the `valid` N x 3 `points`.

    The grid is cropped to the points, except for the borders that `has_true_centre` or a common sensor size implies.
    """
    valid_indices = np.flatnonzero(valid)
    points_camera = transform_points(np.linalg.inv(pose), points[valid_indices].astype(np.float64))
    columns, rows = np.rint(camera.project_points(points_camera)).T
    # If the principal point is the centre of a common sensor size, the empty borders are restored too.
    start = np.array([columns.min(), rows.min()])
    size = np.array([columns.max(), rows.max()]) - start + 1
    if has_true_centre and start.min() >= 0:
        size, start = size + start, start * 0
    for width, height in _SENSOR_SIZES:
        corner = np.array([camera.cx - (width - 1) / 2, camera.cy - (height - 1) / 2])
        is_inside_sensor = (corner <= start + _SENSOR_TOLERANCE_PX).all() and (
            start + size <= corner + np.array([width, height]) + _SENSOR_TOLERANCE_PX
        ).all()
        if (
            is_inside_sensor
            and np.allclose(corner, np.rint(corner), atol=_SENSOR_TOLERANCE_PX)
            and is_sensor
            and size.prod() > _MIN_SENSOR_COVERAGE * width * height
        ):
            start, size = np.rint(corner), np.array([width, height])
            break
    flat_indices = ((rows - start[1]) * size[0] + columns - start[0]).astype(np.int64)
    depth_buffer = np.full(int(size.prod()), np.inf)
    np.minimum.at(depth_buffer, flat_indices, points_camera[:, 2])
    point_index_by_pixel = np.full(len(depth_buffer), -1)
    frontmost_indices = np.flatnonzero(points_camera[:, 2] == depth_buffer[flat_indices])
    point_index_by_pixel[flat_indices[frontmost_indices]] = valid_indices[frontmost_indices]
    pixels = np.full(len(points), -1)
    pixels[point_index_by_pixel[point_index_by_pixel >= 0]] = np.flatnonzero(point_index_by_pixel >= 0)
    cropped_camera = Camera(camera.fx, camera.fy, camera.cx - float(start[0]), camera.cy - float(start[1]))
    return GridAssignment((int(size[1]), int(size[0])), pixels, cropped_camera, pose)


def _find_viewpoint(points: np.ndarray, camera: Camera | None) -> tuple[np.ndarray, Camera] | None:
    """Return the pose and camera of a sensor at the origin whose rays pass through the N x 3 `points`, or None."""
    pose = _OPENGL_TO_CAMERA if (points[:, 2] < 0).all() else np.eye(4)
    points_camera = transform_points(pose, points.astype(np.float64))
    grid_camera = _recover_camera(points_camera, camera) if (points_camera[:, 2] > 0).all() else None
    return None if grid_camera is None else (pose, grid_camera)


def _recover_camera(points: np.ndarray, camera: Camera | None) -> Camera | None:
    if camera is not None:
        return camera if np.ptp(camera.project_points(points), axis=0).max() < _MAX_GRID_SIZE else None
    x_lattice, y_lattice = (_fit_lattice(points[:, axis] / points[:, 2]) for axis in (0, 1))
    return Camera(x_lattice[0], y_lattice[0], x_lattice[1], y_lattice[1]) if x_lattice and y_lattice else None


def _fit_lattice(slopes: np.ndarray) -> tuple[float, float] | None:
    """Return the focal length and principal point that map all `slopes` (x / z or y / z) to integers, or None."""
    slopes = np.sort(slopes[:: len(slopes) // _LATTICE_SAMPLE_SIZE | 1])
    gaps = np.diff(slopes)
    is_step = gaps > np.ptp(slopes) / (2 * _MAX_GRID_SIZE)
    if not _MIN_LATTICE_GAP_COUNT <= is_step.sum() <= len(slopes) / 2:
        return None
    pixel_offsets = np.concatenate([[0], np.cumsum(np.rint(gaps / np.median(gaps[is_step])) * is_step)])
    focal_length, centre = np.polyfit(slopes, pixel_offsets, 1).tolist()
    is_lattice = (
        focal_length > 0
        and pixel_offsets[-1] < _MAX_GRID_SIZE
        and np.abs(slopes * focal_length + centre - pixel_offsets).max() < _MAX_LATTICE_RESIDUAL_PX
    )
    return (focal_length, centre) if is_lattice else None
