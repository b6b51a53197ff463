"""Surface normals and plane fits of a scan."""

import cv2
import numpy as np

from scanmend.app.core.point_source import PointSource
from scanmend.app.core.scan import Scan

_BAND_HEIGHT = 96
"""A band of this many rows fits in the CPU cache."""
_MAX_DEPTH_GRADIENT = 12
"""In pixel footprints per pixel. That is a slope of 85 degrees, so a larger gradient is a depth discontinuity."""
_PLANE_SAMPLE_SIZE = 5000
"""A larger sample barely changes a fitted plane."""
_PLANE_ITERATION_COUNT = 8


def compute_normals(scan: Scan, window_size: int = 5) -> np.ndarray:
    """Return H x W x 3 unit normals in the camera frame that face the camera, smoothed over `window_size` pixels."""
    first_rows = range(0, scan.shape[0], _BAND_HEIGHT)
    return np.concatenate([_compute_band_normals(scan, first_row, window_size) for first_row in first_rows])


def _compute_band_normals(scan: Scan, first_row: int, window_size: int) -> np.ndarray:
    top_padding = min(first_row, window_size)
    padded_band = scan.crop_region(slice(first_row - top_padding, first_row + _BAND_HEIGHT + window_size), slice(None))
    return _compute_gradient_normals(padded_band, window_size)[top_padding : top_padding + _BAND_HEIGHT]


def _compute_gradient_normals(scan: Scan, window_size: int) -> np.ndarray:
    camera = scan.camera
    valid = scan.valid.astype(np.float32)
    gradients = []
    # Differences across a discontinuity or a hole are excluded, so that they do not tilt adjacent surfaces.
    for axis, focal_length in ((1, camera.fx), (0, camera.fy)):
        differences = (
            np.diff(scan.depth, axis=axis, append=np.float32(0))
            * np.float32(focal_length)
            / np.maximum(scan.depth, 1e-6)
        )
        is_continuous = (np.abs(differences) < _MAX_DEPTH_GRADIENT) * valid
        window = (window_size, window_size)
        gradients.append(
            cv2.blur(differences * is_continuous, window) / np.maximum(cv2.blur(is_continuous, window), 1e-3)
        )
    gradient_x, gradient_y = gradients
    if camera.distortion:
        # The gradients are along the distorted pixel grid; the chain rule gives them along x / z and y / z.
        rays = camera.compute_rays((scan.shape[0] + 1, scan.shape[1] + 1))
        x, y = (ray[:-1, :-1] for ray in rays)
        x_u, y_u = (np.diff(ray[:-1], axis=1) * np.float32(camera.fx) for ray in rays)
        x_v, y_v = (np.diff(ray[:, :-1], axis=0) * np.float32(camera.fy) for ray in rays)
        determinant = x_u * y_v - x_v * y_u
        gradient_x, gradient_y = (
            (gradient_x * y_v - gradient_y * y_u) / determinant,
            (gradient_y * x_u - gradient_x * x_v) / determinant,
        )
    else:
        x = ((np.arange(scan.shape[1]) - camera.cx) / camera.fx).astype(np.float32)
        y = ((np.arange(scan.shape[0]) - camera.cy) / camera.fy).astype(np.float32)[:, None]
    normal_z = -1 - gradient_x * x - gradient_y * y
    length = cv2.magnitude(cv2.magnitude(gradient_x, gradient_y), normal_z)
    return cv2.merge([gradient_x / length, gradient_y / length, normal_z / length])


def fit_plane(scan: PointSource, pixel_indices: np.ndarray, outlier_factor: float) -> tuple[np.ndarray, np.ndarray]:
    """Fit a plane robustly to the points of `scan` at the flat `pixel_indices`.

    Return the centroid, in metres in the camera frame, and the unit normal, which faces away from the camera. Each
    iteration excludes the points whose residual exceeds `outlier_factor` times the median residual.
    """
    points = scan.get_points_at(pixel_indices[:: len(pixel_indices) // _PLANE_SAMPLE_SIZE | 1])
    return fit_plane_to_points(points.astype(np.float64), outlier_factor)


def fit_plane_to_points(points: np.ndarray, outlier_factor: float) -> tuple[np.ndarray, np.ndarray]:
    """Fit a plane to the N x 3 `points` as `fit_plane` does. The normal faces away from the origin."""
    inliers = points
    for _ in range(_PLANE_ITERATION_COUNT):
        centroid = inliers.mean(axis=0)
        normal = np.linalg.eigh((inliers - centroid).T @ (inliers - centroid))[1][:, 0]
        residuals = np.abs((points - centroid) @ normal)
        inliers = points[residuals <= outlier_factor * np.median(residuals) + 1e-9]
    return centroid, normal * np.copysign(1, normal @ centroid)
