"""Estimate the camera of an organized cloud from its grid.

Most clouds are saved in the camera frame. Others have permuted or flipped axes, or were transformed to a robot or
map frame. A laser line scanner has no centre of projection, and a tripod scanner can cover a full sphere.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from scanmend.app.core.camera import Camera, compute_look_at_pose, transform_points
from scanmend.app.core.errors import ScanmendError

MIN_POINT_COUNT = 6
"""A projection has 11 unknowns, and each point gives two equations."""
_AXIS_ALIGNED_TOLERANCE = 0.006
"""The maximum median reprojection error, as a fraction of the grid's size. It allows for lens distortion."""
_FREE_POSE_TOLERANCE = 0.004
_TRIPOD_TOLERANCE = 0.02
"""A tripod scanner's grid is uniform in angle, so a pinhole only approximates it."""
_MAX_EXACT_ERROR = 0.25
"""The largest reprojection error, in pixels, of a camera that explains a grid exactly."""
_MIN_DISTORTION_POINT_COUNT = 100
_DISTORTION_ITERATION_COUNT = 3
_MIN_ERROR_REDUCTION = 4
"""The factor by which a less likely model (a distorted lens, a mirrored grid) must reduce the error."""
_FREE_POSE_ERROR_RATIO = 1.5
_FREE_POSE_ERROR_MARGIN = 0.01
"""In pixels. A free pose replaces an axis permutation whose mean error exceeds its own by this ratio and margin."""
_MIN_FRACTION_IN_FRONT = 0.9
_MAX_CENTRE_DISTANCE = 100
"""In standard deviations of the cloud. Rays that converge farther away count as parallel."""
_DISTANT_CAMERA_DISTANCE = 10
"""In diagonals of the cloud's bounding box."""
_MIN_RAY_SPREAD = np.radians(2)
"""If the rays deviate less than this from their mean, the origin is more likely a map's than a sensor's."""
_MAX_PINHOLE_FIELD_OF_VIEW = np.radians(120)
_MIN_SWEEP_COSINE = 0.98
"""The minimum mean cosine between the points' angles and a uniform sweep's. It allows errors of about 11 degrees."""
_FFT_PADDING_FACTOR = 32


@dataclass(frozen=True, eq=False)
class Viewpoint:
    """The camera and pose from which a cloud was captured."""

    camera: Camera
    """For a panorama, the focal lengths are pixels per radian."""
    pose: np.ndarray = field(default_factory=lambda: np.eye(4))
    """4 x 4 from the camera frame to the points' frame, in their unit."""
    has_centre: bool = True
    """Whether `pose` is the true centre of projection, and not a distant camera that approximates parallel rays."""
    is_panorama: bool = False

    @property
    def is_mirrored(self) -> bool:
        """Whether `pose` contains a reflection."""
        return bool(np.linalg.det(self.pose) < 0)


class _Fit(NamedTuple):
    """A candidate viewpoint with its reprojection errors, in pixels."""

    viewpoint: Viewpoint
    median_error: float
    mean_error: float


def fit_viewpoint(points: np.ndarray, pixels: np.ndarray, shape: tuple[int, ...]) -> Viewpoint:
    """Fit a viewpoint to N x 3 float64 `points` at N x 2 (column, row) `pixels` of a grid of `shape` (H, W)."""
    if len(points) < MIN_POINT_COUNT or not np.ptp(pixels, axis=0).all():
        return Viewpoint(Camera.from_focal_length(shape, max(shape)))
    grid_size = np.ptp(pixels)
    camera_frame_fit = _evaluate_fit(_fit_in_camera_frame, points, pixels)
    if camera_frame_fit and camera_frame_fit.median_error < _AXIS_ALIGNED_TOLERANCE * grid_size:
        return _refine_with_distortion(camera_frame_fit.viewpoint, points, pixels)
    if panorama := _fit_panorama(points, pixels, shape):
        return panorama
    permuted_fit, free_fit, tripod_fit, distant_fit = (
        _evaluate_fit(fit_function, points, pixels)
        for fit_function in (_fit_axis_permutation, _fit_free_pose, _fit_rotation_at_origin, _fit_distant_camera)
    )
    # A free pose always fits slightly better than a camera at the origin, so it must fit much better to be selected.
    if (
        permuted_fit
        and free_fit
        and permuted_fit.mean_error > _FREE_POSE_ERROR_RATIO * free_fit.mean_error + _FREE_POSE_ERROR_MARGIN
    ):
        permuted_fit = None
    # Only strong perspective distinguishes a mirrored grid from a view of the back face.
    if (
        free_fit
        and distant_fit
        and free_fit.viewpoint.is_mirrored
        and free_fit.mean_error > distant_fit.mean_error / _MIN_ERROR_REDUCTION
    ):
        free_fit = None
    for fit, tolerance in (
        (permuted_fit, _AXIS_ALIGNED_TOLERANCE),
        (free_fit, _FREE_POSE_TOLERANCE),
        (tripod_fit, _TRIPOD_TOLERANCE),
    ):
        if fit and fit.median_error < tolerance * grid_size:
            return _refine_with_distortion(fit.viewpoint, points, pixels)
    fits = [fit for fit in (camera_frame_fit, permuted_fit, free_fit, tripod_fit, distant_fit) if fit]
    if not fits:
        raise ScanmendError(f"no camera projects the points onto their {shape[1]} x {shape[0]} grid", shape=shape)
    return min(fits, key=lambda fit: fit.median_error).viewpoint


def _refine_with_distortion(viewpoint: Viewpoint, points: np.ndarray, pixels: np.ndarray) -> Viewpoint:
    """Add lens distortion to the camera of `view`, if that explains the grid and a pinhole does not.

    The pose is kept, so the camera frame is the same either way.
    """
    points_camera = transform_points(np.linalg.inv(viewpoint.pose), points)
    is_in_front = points_camera[:, 2] > 0
    points_camera, pixels = points_camera[is_in_front], pixels[is_in_front]
    if len(pixels) < _MIN_DISTORTION_POINT_COUNT:
        return viewpoint
    pinhole_error = np.abs(viewpoint.camera.project_points(points_camera) - pixels).max()
    if pinhole_error < _MAX_EXACT_ERROR:
        return viewpoint
    x, y = (points_camera[:, :2] / points_camera[:, 2:]).T
    squared_radius, zeros, ones = x * x + y * y, np.zeros_like(x), np.ones_like(x)
    # Along each axis, a pixel is linear in the centre, the focal length and the focal length times each coefficient.
    terms = (
        np.column_stack(
            [x * squared_radius, x * squared_radius**2, 2 * x * y, squared_radius + 2 * x * x, x * squared_radius**3]
        ),
        np.column_stack(
            [y * squared_radius, y * squared_radius**2, squared_radius + 2 * y * y, 2 * x * y, y * squared_radius**3]
        ),
    )
    aspect_ratio = viewpoint.camera.fy / viewpoint.camera.fx
    for _ in range(_DISTORTION_ITERATION_COUNT):
        system = np.vstack(
            [
                np.column_stack([x, zeros, ones, zeros, terms[0]]),
                np.column_stack([zeros, y, zeros, ones, aspect_ratio * terms[1]]),
            ]
        )
        fx, fy, cx, cy, *scaled_coefficients = np.linalg.lstsq(system, pixels.T.ravel())[0].tolist()
        if min(fx, fy) <= 0:
            return viewpoint
        aspect_ratio = fy / fx
    try:
        camera = Camera(fx, fy, cx, cy, tuple(coefficient / fx for coefficient in scaled_coefficients))
    except ValueError:  # no lens explains the residuals
        return viewpoint
    error = np.abs(camera.project_points(points_camera) - pixels).max()
    return (
        replace(viewpoint, camera=camera)
        if error < min(_MAX_EXACT_ERROR, pinhole_error / _MIN_ERROR_REDUCTION)
        else viewpoint
    )


def _evaluate_fit(
    fit_function: Callable[[np.ndarray, np.ndarray], Viewpoint], points: np.ndarray, pixels: np.ndarray
) -> _Fit | None:
    """Run `fit_function` and measure its reprojection errors. Return None if its model does not apply."""
    try:
        viewpoint = fit_function(points, pixels)
        points_camera = transform_points(np.linalg.inv(viewpoint.pose), points)
    except ValueError, np.linalg.LinAlgError:
        return None
    if np.median(points_camera[:, 2]) <= 0:
        return None
    errors = np.abs(viewpoint.camera.project_points(points_camera) - pixels)
    return _Fit(viewpoint, float(np.median(errors)), float(errors.mean()))


def _fit_in_camera_frame(points: np.ndarray, pixels: np.ndarray) -> Viewpoint:
    """Fit a camera at the origin of `points` that looks along their z axis."""
    is_in_front = points[:, 2] > 0
    if is_in_front.mean() < _MIN_FRACTION_IN_FRONT:
        raise ValueError(f"only {is_in_front.mean():.0%} of the points are in front of the camera")
    rays = np.column_stack([points[is_in_front, :2] / points[is_in_front, 2:], np.ones(is_in_front.sum())])
    (fx, cx), (fy, cy) = (np.linalg.lstsq(rays[:, [axis, 2]], pixels[is_in_front, axis])[0].tolist() for axis in (0, 1))
    return Viewpoint(Camera(fx, fy, cx, cy))


def _fit_intrinsics(pose: np.ndarray, points: np.ndarray, pixels: np.ndarray, *, has_centre: bool = True) -> Viewpoint:
    """Fit the intrinsics of a camera with the known 4 x 4 `pose`."""
    return Viewpoint(
        _fit_in_camera_frame(transform_points(np.linalg.inv(pose), points), pixels).camera, pose, has_centre
    )


def _compute_ray_gradients(points: np.ndarray, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the derivatives of the unit ray by column and by row, and the mean ray."""
    rays = points / np.linalg.norm(points, axis=1, keepdims=True)
    right, down, _ = np.linalg.lstsq(np.column_stack([pixels, np.ones(len(pixels))]), rays)[0]
    return right, down, rays.mean(axis=0)


def _fit_axis_permutation(points: np.ndarray, pixels: np.ndarray) -> Viewpoint:
    """Fit a camera at the origin whose axes are a signed permutation of the axes of `points`."""
    pose = np.diag([0.0, 0, 0, 1])
    for camera_axis, direction in enumerate(_compute_ray_gradients(points, pixels)):
        source_axis = np.argmax(np.abs(direction) * ~pose[:3].any(axis=1))
        pose[source_axis, camera_axis] = np.sign(direction[source_axis])
    return _fit_intrinsics(pose, points, pixels)


def _fit_free_pose(points: np.ndarray, pixels: np.ndarray) -> Viewpoint:
    """Fit a camera with an arbitrary pose, by the direct linear transform."""
    median_point = np.median(points, axis=0)
    standard_deviation = (points - median_point).std()
    normalised = (points - median_point) / standard_deviation
    homogeneous = np.column_stack([normalised, np.ones(len(normalised))])
    zero = np.zeros((len(normalised), 4))
    system = np.block(
        [[homogeneous, zero, -pixels[:, :1] * normalised], [zero, homogeneous, -pixels[:, 1:] * normalised]]
    )
    projection = np.append(np.linalg.lstsq(system, pixels.T.ravel())[0], 1).reshape(3, 4)
    centre = -np.linalg.solve(projection[:, :3], projection[:, 3])
    if np.linalg.norm(centre) > _MAX_CENTRE_DISTANCE:
        raise ValueError("the rays are parallel, so there is no centre of projection")
    # The inverse of the projection is a rotation times an upper triangular matrix, which QR separates.
    rotation, inverse_matrix = np.linalg.qr(np.linalg.inv(projection[:, :3]))
    signs = np.sign(np.diag(inverse_matrix))
    matrix = np.linalg.inv(inverse_matrix * signs[:, None])
    pose = np.eye(4)
    pose[:3] = np.column_stack([rotation * signs, centre * standard_deviation + median_point])
    return Viewpoint(Camera.from_matrix(matrix / matrix[2, 2]), pose)


def _fit_rotation_at_origin(points: np.ndarray, pixels: np.ndarray) -> Viewpoint:
    """Fit a camera at the origin that looks along the mean ray, as for a tripod scanner."""
    _, down, forward = _compute_ray_gradients(points, pixels)
    has_centre = bool(np.linalg.norm(forward) < np.cos(_MIN_RAY_SPREAD))
    return _fit_intrinsics(compute_look_at_pose(np.zeros(3), forward, down), points, pixels, has_centre=has_centre)


def _fit_distant_camera(points: np.ndarray, pixels: np.ndarray) -> Viewpoint:
    """Fit a distant camera to `points` that were measured along parallel rays."""
    median_point = np.median(points, axis=0)
    right, down = np.linalg.lstsq(np.column_stack([points - median_point, np.ones(len(points))]), pixels)[0][:3].T
    forward = np.cross(right, down)
    if not forward.any():
        raise ValueError("the points are collinear")
    distance = _DISTANT_CAMERA_DISTANCE * np.linalg.norm(np.ptp(points, axis=0))
    pose = compute_look_at_pose(median_point - distance * forward / np.linalg.norm(forward), median_point, down)
    return _fit_intrinsics(pose, points, pixels, has_centre=False)


def _compute_spherical_angles(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the azimuth (anticlockwise from x) and the elevation of N x 3 `points` with z up, in radians."""
    x, y, z = points.T
    return np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))


def _fit_panorama(points: np.ndarray, pixels: np.ndarray, shape: tuple[int, ...]) -> Viewpoint | None:
    """Fit a scanner at the origin that rotates about z, if its sweep is uniform and too wide for a pinhole.

    The pose's y axis points up if elevation increases by row, and its x axis left if azimuth increases by column.
    """
    azimuth, elevation = _compute_spherical_angles(points)
    columns, rows = pixels.T
    # The azimuth wraps around, so its step per column is estimated as the peak frequency of a zero-padded FFT.
    phasors = np.zeros(_FFT_PADDING_FACTOR * shape[1], complex)
    np.add.at(phasors, columns, np.exp(1j * azimuth))
    spectrum = np.fft.fft(phasors)
    peak_index = np.argmax(np.abs(spectrum))
    if abs(spectrum[peak_index]) < _MIN_SWEEP_COSINE * len(points):
        return None
    azimuth_step = 2 * np.pi * float(np.fft.fftfreq(len(phasors))[peak_index])
    elevation_step, top_elevation = np.polyfit(rows, elevation, 1).tolist()
    is_uniform = (
        azimuth_step
        and elevation_step
        and np.cos(elevation - elevation_step * rows - top_elevation).mean() > _MIN_SWEEP_COSINE
    )
    if (
        not is_uniform
        or max(abs(azimuth_step) * np.ptp(columns), abs(elevation_step) * np.ptp(rows)) < _MAX_PINHOLE_FIELD_OF_VIEW
    ):
        return None
    centre_column = (shape[1] - 1) / 2
    heading = np.angle(spectrum[peak_index]) + azimuth_step * centre_column
    pose = compute_look_at_pose(np.zeros(3), np.array([np.cos(heading), np.sin(heading), 0]), np.array([0, 0, -1.0]))
    pose[:3, :2] *= -np.sign([azimuth_step, elevation_step])
    return Viewpoint(
        Camera(1 / abs(azimuth_step), 1 / abs(elevation_step), centre_column, -top_elevation / elevation_step),
        pose,
        is_panorama=True,
    )
