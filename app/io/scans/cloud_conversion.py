"""Convert the contents of a cloud file to a scan, or to a `PointCloud` if it has no pixel grid."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from scanmend.app.core.assumptions import Assumption, AssumptionKind
from scanmend.app.core.camera import Camera, transform_points
from scanmend.app.core.camera_fit import MIN_POINT_COUNT, Viewpoint
from scanmend.app.core.point_cloud import PointCloud, find_valid_points
from scanmend.app.core.scan import FIT_SAMPLE_SIZE, Scan, convert_scan_image, scale_translation
from scanmend.app.core.units import choose_cloud_unit
from scanmend.app.io.cameras.calibration import find_calibration
from scanmend.app.io.cameras.calibration_fields import Calibration
from scanmend.app.io.scans.attachments import attach_confidence, attach_pose
from scanmend.app.io.scans.clouds import CONFIDENCE_NAMES, RawCloud
from scanmend.app.io.scans.regrid import GridAssignment, may_have_grid, restore_grid
from scanmend.app.utils.parallel import try_read

_MAX_SIZE_TO_CENTRE_RATIO = 2.4
"""Bounds the image size of a calibration that states none, as a multiple of its principal point."""
_MAX_SHARING_FRACTION = 0.1
"""If more of the points have no pixel of their own, the grid is not the cloud's."""
_MAX_SHARING_DISTANCE_PX = 3
"""A point without a pixel of its own shares the labels of a point within this many pixel footprints."""
_RESTORED_GRID = Assumption(AssumptionKind.RESTORED_GRID, "grid: restored from the points' rays")
_EMPTY_GRID = Assumption(AssumptionKind.EMPTY_GRID, "grid: none, as there are no points")


def convert_cloud(
    path: Path, cloud: RawCloud, user_calibration: Calibration | None, depth_scale: float | None
) -> Scan | PointCloud:
    """Convert the `cloud` of `path`. `user_calibration` and `depth_scale` (metres per unit) override the files."""
    points, colours = cloud.xyz, cloud.colours
    depth_scale = cloud.metres_per_unit if depth_scale is None else depth_scale
    confidence = cloud.find_field(*CONFIDENCE_NAMES)
    scan = None
    if not has_stated_grid(cloud):
        scan = _restore_scan(points, colours, find_cloud_camera(path, cloud, user_calibration), depth_scale)
    elif not _has_hidden_points(cloud):
        scan = convert_organized_cloud(cloud, depth_scale)
    if scan is None:
        point_cloud = attach_confidence(
            PointCloud.from_points(points, depth_scale=depth_scale, colours=colours), confidence
        )
        return attach_pose(point_cloud, path, point_cloud.metres_per_unit, cloud.pose)
    scan = attach_pose(scan, path, scan.metres_per_unit, cloud.pose)
    if confidence is None:
        return scan
    return attach_confidence(scan, _scatter_to_grid(confidence, scan.shape, scan.source_pixels))


def convert_organized_cloud(cloud: RawCloud, depth_scale: float | None) -> Scan:
    """Arrange `cloud` on the grid that its file states. `depth_scale` is metres per unit."""
    assert cloud.shape
    points, colours = cloud.xyz, cloud.colours
    # A missing second return must not overwrite the first.
    pixels = None if cloud.pixels is None else np.where(find_valid_points(points), cloud.pixels, -1)
    image = None if colours is None else _scatter_to_grid(colours, cloud.shape, pixels)
    point_map = _scatter_to_grid(points, cloud.shape, pixels)
    return replace(Scan.from_points(point_map, depth_scale=depth_scale, picture=image), source_pixels=cloud.pixels)


def _has_hidden_points(cloud: RawCloud) -> bool:
    """Return whether the stated grid omits a valid point, or has several on a pixel, as for multiple returns."""
    if cloud.pixels is None:
        return False
    pixels = cloud.pixels[find_valid_points(cloud.xyz)]
    return bool(pixels.min(initial=0) < 0 or np.bincount(pixels, minlength=1).max() > 1)


def find_cloud_camera(path: Path, cloud: RawCloud, user_calibration: Calibration | None) -> Camera | None:
    """Return the pinhole camera of the unorganized `cloud` of `path`, if the user, the file or a sidecar states one."""
    camera = user_calibration.camera if user_calibration else cloud.camera or _find_sidecar_camera(path, cloud.xyz)
    # The points are already undistorted, so their grid is a pinhole's. Stored labels depend on that grid.
    return camera.pinhole if camera else None


def _restore_scan(
    points: np.ndarray, colours: np.ndarray | None, camera: Camera | None, depth_scale: float | None
) -> Scan | None:
    """Arrange the unorganized N x 3 `points` on their sensor's grid. Return None unless that represents them all."""
    valid = find_valid_points(points)
    grid: GridAssignment | None = GridAssignment((1, 1), np.full(len(points), -1), Camera(1, 1, 0, 0), np.eye(4))
    if valid.any():
        grid = restore_grid(points, valid, camera) if may_have_grid(points, valid, camera) else None
    if grid is None:
        return None
    stride = len(points) // FIT_SAMPLE_SIZE | 1
    sample = points[::stride][valid[::stride]].astype(np.float64)
    metres_per_unit, unit_assumptions = choose_cloud_unit(depth_scale, sample, Viewpoint(grid.camera, grid.pose))
    points_camera = transform_points(np.linalg.inv(grid.pose), points.astype(np.float64)) * metres_per_unit
    point_map = _scatter_to_grid(points_camera.astype(np.float32), grid.shape, grid.pixels)
    occluded_indices = np.flatnonzero(valid & (grid.pixels < 0))
    if len(occluded_indices) > _MAX_SHARING_FRACTION * np.count_nonzero(valid):
        return None
    source_pixels = grid.pixels.copy()
    source_pixels[occluded_indices] = _find_shared_pixels(points_camera[occluded_indices], point_map, grid.camera)
    if (source_pixels[occluded_indices] < 0).any():
        return None
    return Scan(
        np.ascontiguousarray(point_map[..., 2]),
        grid.camera,
        None if colours is None else convert_scan_image(_scatter_to_grid(colours, grid.shape, grid.pixels), grid.shape),
        assumptions=(*unit_assumptions, _RESTORED_GRID if valid.any() else _EMPTY_GRID),
        cloud=point_map,
        source_transform=scale_translation(grid.pose, metres_per_unit),
        metres_per_unit=metres_per_unit,
        source_pixels=source_pixels,
    )


def _find_shared_pixels(points: np.ndarray, point_map: np.ndarray, camera: Camera) -> np.ndarray:
    """Return, for each of the N x 3 `points`, the flat index of the nearest in the H x W x 3 `point_map`, or -1."""
    columns, rows = np.rint(camera.project_points(points)).astype(np.intp).T[..., None]
    row_offsets, column_offsets = np.mgrid[-1:2, -1:2].reshape(2, 1, 9)
    pixels = np.ravel_multi_index((rows + row_offsets, columns + column_offsets), point_map.shape[:2], "clip")
    distances = np.linalg.norm(point_map.reshape(-1, 3)[pixels] - points[:, None], axis=2)
    is_near = distances.min(axis=1) <= _MAX_SHARING_DISTANCE_PX * points[:, 2] / camera.focal_length
    return np.where(is_near, pixels[np.arange(len(points)), distances.argmin(axis=1)], -1)


def has_stated_grid(cloud: RawCloud) -> bool:
    """Return whether the file of `cloud` states a grid, other than a small one with too few points to fit a camera."""
    if not cloud.shape or len(cloud.fields) > FIT_SAMPLE_SIZE:
        return bool(cloud.shape)
    return not 0 < np.count_nonzero(np.nan_to_num(cloud.xyz).any(axis=1)) < MIN_POINT_COUNT


def _find_sidecar_camera(path: Path, points: np.ndarray) -> Camera | None:
    """Return the camera of the sidecar calibration of `path`, if a sample of `points` projects inside its image."""
    sidecar = try_read(lambda scan_path: find_calibration(scan_path, None), path)
    sample = points[:: len(points) // FIT_SAMPLE_SIZE | 1]
    sample = sample[np.isfinite(sample).all(axis=1) & (sample[:, 2] != 0)]
    if sidecar is None or not len(sample):
        return None
    camera, shape = sidecar[0].camera.pinhole, sidecar[0].shape
    pixels = camera.project_points(sample * (1, -1, -1) if (sample[:, 2] < 0).all() else sample)
    size = shape[::-1] if shape else (_MAX_SIZE_TO_CENTRE_RATIO * camera.cx, _MAX_SIZE_TO_CENTRE_RATIO * camera.cy)
    return camera if ((pixels > -0.5) & (pixels < size)).all() else None


def _scatter_to_grid(values: np.ndarray, shape: tuple[int, int], pixel_indices: np.ndarray | None) -> np.ndarray:
    """Arrange per-point `values` on a grid of `shape`, at flat `pixel_indices` (-1 omits one) or in raster order."""
    if pixel_indices is not None:
        flat_grid = np.zeros((shape[0] * shape[1], *values.shape[1:]), values.dtype)
        flat_grid[pixel_indices[pixel_indices >= 0]] = values[pixel_indices >= 0]
        values = flat_grid
    return values.reshape(*shape, *values.shape[1:])
