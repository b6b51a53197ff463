"""Estimate cameras from silhouettes, with the epipolar tangency constraint.

Two planes through the baseline of any two cameras are tangent to the object, so both views must place those planes at
the same angles. A camera has seven parameters here: azimuth, elevation, the object's centre in the crop (x, y), its log
scale, inverse distance and roll. Angles are in radians.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from scanmend.inference.voxels.views import Crop, make_orbit_cameras

_FIRST_AZIMUTH = np.pi / 2
"""Azimuth of the first camera: on +Z, so that +X points to its right."""
_CONTOUR_POINT_COUNT = 48
_DIRECTIONS = np.stack([function(np.arange(_CONTOUR_POINT_COUNT) * np.pi / 24) for function in (np.cos, np.sin)])
"""2 x 48 unit vectors. A contour consists of the silhouette's extreme point in each direction."""
_CONTOUR_RESOLUTION = 400
"""Smaller masks are upsampled to about this many pixels, for subpixel contours."""
_MASK_THRESHOLD = 0.4
_PAIR_COUNT = 500
_PAIRS_PER_VIEW = 8
"""More pairs than both this and `_PAIR_COUNT` add time but little accuracy."""
_TYPICAL_RESIDUAL = 0.005
"""Residual of two correct cameras, as a fraction of the object's size."""
_MIN_BASELINE_DISTANCE, _BASELINE_FADE_DISTANCE = 0.35, 0.2
"""Residuals fade to 0 as the baseline approaches the object, because no epipolar plane is then tangent to it."""


@dataclass(frozen=True, kw_only=True)
class RefinementConfig:
    """Parameters of the refinement of the pose network's cameras."""

    prior_deviations: tuple[float, ...] = (0.06, 0.04, 0.02, 0.02, 0.02, 0.05, 0.005)
    """Typical error of the pose network in each of the seven camera parameters."""
    min_log_probability: float = -9.0
    """Lower bound for each pair of views, so that one outlier cannot dominate the azimuths."""
    max_azimuth_restarts: int = 6
    azimuth_sweep_count: int = 3
    robust_scales: tuple[float, ...] = (4, 3, 2, 1.5, 1, 1)
    """Scale of the Cauchy loss in each Gauss-Newton iteration, in typical residuals."""


@dataclass(frozen=True, kw_only=True)
class TurntableConfig:
    """Parameters of a turntable fit, whose unknowns are elevation, lateral offset, inverse distance and roll."""

    prior_means: tuple[float, ...] = (0.35, 0, 0.3, 0)
    prior_deviations: tuple[float, ...] = (0.5, 0.3, 0.3, 0.5)
    lower_bounds: tuple[float, ...] = (0, -1, 0.02, -2)
    upper_bounds: tuple[float, ...] = (1.4, 1, 1, 2)
    max_pair_count: int = 120
    max_evaluation_count: int = 20
    detection_tilt: tuple[float, float] = (0.4, 0)
    """The single initial elevation and roll, in radians, with which a turntable is detected."""
    min_detection_views: int = 8
    """Fewer silhouettes can fit a turntable by chance."""
    max_detection_residual: float = 0.8
    """In typical residuals."""


_DEFAULT_REFINEMENT = RefinementConfig()
_DEFAULT_TURNTABLE = TurntableConfig()
_INITIAL_TILTS = [(elevation, roll) for elevation in (0.15, 0.7) for roll in (0, 1.57, -1.57)]
"""Initial elevations and rolls of a turntable fit, in radians: low and high, in landscape and portrait orientation."""


def _extract_contour(image: np.ndarray) -> np.ndarray:
    """Return 48 x 3 homogeneous pixel coordinates on the convex hull of the mask of an RGBA `image`."""
    alpha = cv2.extractChannel(image, 3)
    upsampling_factor = max(_CONTOUR_RESOLUTION // max(alpha.shape), 1)
    mask = cv2.resize(alpha, None, fx=upsampling_factor, fy=upsampling_factor) > int(alpha.max()) * _MASK_THRESHOLD
    contours = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    points = np.concatenate(contours or [np.zeros((1, 1, 2))])[:, 0]
    extreme_points = points[(points @ _DIRECTIONS).argmax(axis=0)]
    return np.column_stack([(extreme_points + 0.5) / upsampling_factor - 0.5, np.ones(_CONTOUR_POINT_COUNT)])


def _make_projections(cameras: np.ndarray) -> np.ndarray:
    """Return N x 3 x 4 projections from the world to crop coordinates, for N x 7 `cameras`."""
    azimuth, elevation, centre_x, centre_y, log_scale, inverse_distance, roll = cameras.T
    distance = 1 / inverse_distance.clip(0.02, 1.2)
    focal_length = np.exp(log_scale) * distance
    intrinsics = np.zeros((len(cameras), 3, 3))
    intrinsics[:, 0] = np.column_stack([focal_length * np.cos(roll), -focal_length * np.sin(roll), centre_x])
    intrinsics[:, 1] = np.column_stack([focal_length * np.sin(roll), focal_length * np.cos(roll), centre_y])
    intrinsics[:, 2, 2] = 1
    return intrinsics @ make_orbit_cameras(azimuth, elevation, distance)


def _compute_tangency_residuals(
    cameras: tuple[np.ndarray, np.ndarray], contours: tuple[np.ndarray, np.ndarray]
) -> np.ndarray:
    """Return N x 2 residuals for N pairs of views: the distance at the origin between each pair's tangent planes."""
    projections = [_make_projections(view) for view in cameras]
    inverses = [np.linalg.inv(view[..., :3]) for view in projections]
    centres = [-(inverse @ view[..., 3:])[..., 0] for inverse, view in zip(inverses, projections, strict=True)]
    baseline = centres[1] - centres[0] + (1e-6, 0, 0)
    baseline /= np.linalg.norm(baseline, axis=1, keepdims=True)
    inward = baseline * (centres[0] * baseline).sum(axis=1, keepdims=True) - centres[0]
    baseline_distance = np.linalg.norm(inward, axis=1, keepdims=True)
    axes = np.stack([inward, np.cross(baseline, inward)], -1)
    rays = [points @ (inverse.mT @ axes) for points, inverse in zip(contours, inverses, strict=True)]
    first_angles, second_angles = (np.arctan2(view[..., 1], view[..., 0]) for view in rays)
    angle_differences = np.column_stack(
        [first_angles.min(axis=1) - second_angles.min(axis=1), first_angles.max(axis=1) - second_angles.max(axis=1)]
    )
    weights = np.clip((baseline_distance - _MIN_BASELINE_DISTANCE) / _BASELINE_FADE_DISTANCE, 0, 1)
    return angle_differences * baseline_distance * weights


def _sample_view_pairs(view_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a seeded random sample of the pairs of `view_count` views, as two arrays of view indices."""
    first, second = np.triu_indices(view_count, 1)
    pair_indices = np.random.default_rng(0).permutation(len(first))[: max(_PAIR_COUNT, _PAIRS_PER_VIEW * view_count)]
    return first[pair_indices], second[pair_indices]


def refine_estimated_cameras(
    log_probabilities: np.ndarray,
    estimated_cameras: np.ndarray,
    images: list[np.ndarray],
    crops: list[Crop],
    *,
    config: RefinementConfig = _DEFAULT_REFINEMENT,
) -> np.ndarray:
    """Return V x 3 x 4 projections from the world to pixels, from the pose network's outputs for V RGBA `images`.

    `log_probabilities` is V x V x 180, and `estimated_cameras` is V x 5, as in `PoseOutputs`. With several images, the
    cameras are refined to satisfy the tangency constraint.
    """
    bin_count = log_probabilities.shape[2]
    pixel_to_crop = np.stack([view_crop.pixel_to_crop for view_crop in crops])
    azimuth_bins = _select_azimuths(log_probabilities, config)
    prior = np.column_stack([azimuth_bins * 2 * np.pi / bin_count, estimated_cameras, np.zeros(len(estimated_cameras))])
    cameras = prior
    if len(images) > 1:
        contours = np.stack([*map(_extract_contour, images)]) @ pixel_to_crop.mT
        cameras = _refine_cameras(prior, contours, config)
    cameras = cameras + np.eye(7)[0] * (_FIRST_AZIMUTH - cameras[0, 0])
    return np.linalg.inv(pixel_to_crop) @ _make_projections(cameras)


def _select_azimuths(log_probabilities: np.ndarray, config: RefinementConfig) -> np.ndarray:
    """Return the azimuth bin of each view that maximises the sum of V x V x bins pairwise `log_probabilities`."""
    view_count, _, bin_count = log_probabilities.shape
    scores = np.logaddexp(log_probabilities, config.min_log_probability) * (1 - np.eye(view_count))[..., None]
    views = np.arange(view_count)
    best_bins, best_score = np.zeros(view_count, int), -np.inf
    for start in range(min(view_count, config.max_azimuth_restarts)):
        bins = scores[start].argmax(axis=1)
        for view in np.tile(views, config.azimuth_sweep_count):
            relative_bins = (np.arange(bin_count) - bins[:, None]) % bin_count
            bins[view] = scores[views[:, None], view, relative_bins].sum(axis=0).argmax()
        if (total := scores[views[:, None], views, (bins - bins[:, None]) % bin_count].sum()) > best_score:
            best_bins, best_score = bins, total
    return best_bins


def _refine_cameras(prior: np.ndarray, contours: np.ndarray, config: RefinementConfig) -> np.ndarray:
    """Refine V x 7 cameras by Gauss-Newton iterations on the tangency residuals, regularised towards `prior`."""
    view_count = len(prior)
    deviations = np.array(config.prior_deviations)
    cameras = prior.copy()
    first, second = _sample_view_pairs(view_count)
    contour_pairs = (contours[first], contours[second])
    pair_indices = np.arange(len(first))
    for robust_scale in config.robust_scales:
        residuals = _compute_tangency_residuals((cameras[first], cameras[second]), contour_pairs)
        derivatives = np.zeros((len(first), 2, view_count, 7))
        for parameter, delta in enumerate(np.diag(deviations) * 1e-3):
            derivatives[pair_indices, :, first, parameter] = 1e3 * (
                _compute_tangency_residuals((cameras[first] + delta, cameras[second]), contour_pairs) - residuals
            )
            derivatives[pair_indices, :, second, parameter] = 1e3 * (
                _compute_tangency_residuals((cameras[first], cameras[second] + delta), contour_pairs) - residuals
            )
        jacobian = derivatives.reshape(2 * len(first), -1)
        weights = 1 / ((robust_scale * _TYPICAL_RESIDUAL) ** 2 + residuals.ravel() ** 2)
        gradient = jacobian.T @ (weights * residuals.ravel()) + ((cameras - prior) / deviations).ravel()
        cameras -= (
            np.linalg.solve(jacobian.T * weights @ jacobian + np.eye(7 * view_count), gradient).reshape(-1, 7)
            * deviations
        )
    return cameras


def detect_turntable(
    images: list[np.ndarray], revolution_fractions: np.ndarray, *, config: TurntableConfig = _DEFAULT_TURNTABLE
) -> np.ndarray | None:
    """Return the projections from `fit_turntable` if they fit the RGBA `images` beyond chance, and otherwise None."""
    if len(images) < config.min_detection_views or len({image.shape for image in images}) > 1:
        return None
    projections, residual = fit_turntable(images, revolution_fractions, [config.detection_tilt], config=config)
    return projections if residual < config.max_detection_residual * _TYPICAL_RESIDUAL else None


def fit_turntable(
    images: list[np.ndarray],
    revolution_fractions: np.ndarray,
    initial_tilts: Sequence[tuple[float, float]] = _INITIAL_TILTS,
    *,
    config: TurntableConfig = _DEFAULT_TURNTABLE,
) -> tuple[np.ndarray, float]:
    """Fit one fixed camera, at or above the table, to V RGBA `images` of an object on a turntable.

    `revolution_fractions` are the table's V rotations, from 0 to 1. The fit starts from each (elevation, roll) in
    `initial_tilts`. Returns V x 3 x 4 projections from the world to pixels, and the upper quartile of the residuals as
    a fraction of the object's size.
    """
    from scipy.optimize import OptimizeResult, least_squares

    contours = np.stack([*map(_extract_contour, images)])
    (left, top) = contours[..., :2].min(axis=(0, 1))
    (right, bottom) = contours[..., :2].max(axis=(0, 1))
    size = 0.6 * max(right - left, bottom - top, 1)
    to_pixels = np.array([[size, 0, (left + right) / 2], [0, size, (top + bottom) / 2], [0, 0, 1]])
    contours = contours @ np.linalg.inv(to_pixels).T
    first, second = (indices[: config.max_pair_count] for indices in _sample_view_pairs(len(images)))

    def make_cameras(parameters: np.ndarray, direction: int) -> np.ndarray:
        elevation, lateral_offset, inverse_distance, roll = parameters
        common_parameters = (
            elevation,
            lateral_offset * np.cos(roll),
            lateral_offset * np.sin(roll),
            np.log(2),
            inverse_distance,
            roll,
        )
        return np.column_stack(
            [
                _FIRST_AZIMUTH + direction * 2 * np.pi * revolution_fractions,
                np.tile(common_parameters, (len(revolution_fractions), 1)),
            ]
        )

    def compute_residuals(parameters: np.ndarray, direction: int) -> np.ndarray:
        cameras = make_cameras(parameters, direction)
        residuals = _compute_tangency_residuals((cameras[first], cameras[second]), (contours[first], contours[second]))
        return np.append(residuals / _TYPICAL_RESIDUAL, (parameters - config.prior_means) / config.prior_deviations)

    def fit_from(elevation: float, roll: float, direction: int) -> OptimizeResult:
        initial = np.array([elevation, *config.prior_means[1:3], roll])
        limits = config.lower_bounds, config.upper_bounds
        return least_squares(
            compute_residuals,
            initial,
            bounds=limits,
            loss="cauchy",
            args=(direction,),
            max_nfev=config.max_evaluation_count,
        )

    fits = [(fit_from(*tilt, direction), direction) for direction in (1, -1) for tilt in initial_tilts]
    best, direction = min(fits, key=lambda fit: fit[0].cost)
    residual = _TYPICAL_RESIDUAL * float(np.percentile(np.abs(best.fun[: -len(config.prior_means)]), 75))
    return to_pixels @ _make_projections(make_cameras(best.x, direction)), residual
