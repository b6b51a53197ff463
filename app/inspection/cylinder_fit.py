"""Fit a cylinder to a shaft or to the wall of a bore. Lengths are in metres, in the camera frame."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.scan import Scan
from scanmend.app.inspection.circle_fit import compute_arc_degrees, compute_plane_frame

_MIN_POINT_COUNT = 60
_MAX_SAMPLE_COUNT = 4000
_NEIGHBOUR_COUNT = 24
_HYPOTHESIS_COUNT = 400
_MIN_NORMAL_SINE = 0.25
"""Two normals determine an axis only if the sine of their angle exceeds this."""
_MIN_NORMAL_COSINE = 0.85
"""The normal of an inlier is within about 30 degrees of the radial direction."""
_MIN_ARC_DEGREES = 50
_MIN_INLIER_FRACTION = 0.25
_INLIER_SIGMAS = 3
_MIN_NOISE_FOOTPRINTS = 0.1


@dataclass(frozen=True, eq=False)
class CylinderFit:
    """A cylinder, with the radial `residuals` of its inliers, which cover `arc_degrees` and `length`."""

    centre: np.ndarray
    """The point on the axis in the middle of `length`."""
    axis: np.ndarray
    diameter: float
    length: float
    arc_degrees: float
    residuals: np.ndarray
    inlier_fraction: float


class _Cylinder(NamedTuple):
    point: np.ndarray
    axis: np.ndarray
    radius: float

    def compute_radial_offsets(self, points: np.ndarray) -> np.ndarray:
        offsets = points - self.point
        return offsets - np.outer(offsets @ self.axis, self.axis)

    def compute_residuals(self, points: np.ndarray) -> np.ndarray:
        return np.linalg.norm(self.compute_radial_offsets(points), axis=1) - self.radius

    def select_inliers(self, points: np.ndarray, normals: np.ndarray, threshold: float) -> np.ndarray:
        offsets = self.compute_radial_offsets(points)
        radii = np.linalg.norm(offsets, axis=1)
        is_aligned = np.abs((offsets * normals).sum(axis=1)) > _MIN_NORMAL_COSINE * radii
        return points[is_aligned & (np.abs(radii - self.radius) < threshold)]

    def compute_arc_degrees(self, points: np.ndarray) -> float:
        return compute_arc_degrees((points - self.point) @ compute_plane_frame(self.axis)[:2].T) if len(points) else 0


def fit_cylinder(scan: Scan, pixels: np.ndarray) -> CylinderFit:
    """Fit a cylinder to the points at the flat indices `pixels`, by RANSAC and least squares. Outliers are ignored."""
    scan.require_calibration("Fitting a cylinder")
    pixels = pixels[scan.valid.ravel()[pixels]]
    if len(pixels) < _MIN_POINT_COUNT:
        raise ScanmendError(f"A cylinder needs {_MIN_POINT_COUNT} points or more, and this region has {len(pixels)}.")
    rng = np.random.default_rng(0)
    points = scan.get_points_at(rng.permutation(pixels)[:_MAX_SAMPLE_COUNT]).astype(float)
    normals, noise = _estimate_normals(points)
    footprint = float(np.median(points[:, 2])) / scan.camera.focal_length
    threshold = _INLIER_SIGMAS * max(noise, _MIN_NOISE_FOOTPRINTS * footprint)
    cylinder, inliers = _find_best_hypothesis(points, normals, threshold, rng)
    for _ in range(4):
        if cylinder and len(inliers) >= _MIN_POINT_COUNT // 2:
            cylinder = _refine_cylinder(cylinder, inliers)
            inliers = cylinder.select_inliers(points, normals, threshold)
    if (
        cylinder is None
        or len(inliers) < max(_MIN_INLIER_FRACTION * len(points), _MIN_POINT_COUNT // 2)
        or cylinder.compute_arc_degrees(inliers) < _MIN_ARC_DEGREES
    ):
        raise ScanmendError(
            f"No cylinder with an arc of {_MIN_ARC_DEGREES}° or more fits {_MIN_INLIER_FRACTION:.0%} of this region. "
            "Draw closely around one curved surface."
        )
    start, end = np.percentile((inliers - cylinder.point) @ cylinder.axis, (0.1, 99.9))
    return CylinderFit(
        centre=cylinder.point + (start + end) / 2 * cylinder.axis,
        axis=cylinder.axis * np.sign(cylinder.axis[np.abs(cylinder.axis).argmax()]),
        diameter=2 * cylinder.radius,
        length=float(end - start),
        arc_degrees=cylinder.compute_arc_degrees(inliers),
        residuals=cylinder.compute_residuals(inliers),
        inlier_fraction=len(inliers) / len(points),
    )


def _estimate_normals(points: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the unoriented N x 3 normals of N x 3 `points`, and the median RMS residual of their local planes."""
    from scipy.spatial import KDTree

    neighbours = points[KDTree(points).query(points, _NEIGHBOUR_COUNT)[1]]
    neighbours -= neighbours.mean(axis=1, keepdims=True)
    variances, axes = np.linalg.eigh(neighbours.mT @ neighbours / (_NEIGHBOUR_COUNT - 3))
    return axes[..., 0], float(np.sqrt(np.median(variances[:, 0]).clip(0)))


def _find_best_hypothesis(
    points: np.ndarray, normals: np.ndarray, threshold: float, rng: np.random.Generator
) -> tuple[_Cylinder | None, np.ndarray]:
    """Return the cylinder through two oriented points that has the most inliers, and those inliers."""
    best_cylinder, best_inliers = None, points[:0]
    for first, second in rng.integers(len(points), size=(_HYPOTHESIS_COUNT, 2)):
        axis = np.cross(normals[first], normals[second])
        if (sine := np.linalg.norm(axis)) < _MIN_NORMAL_SINE:
            continue
        # The axis meets both normal lines.
        basis = np.column_stack([normals[first], -normals[second], axis])
        first_radius, second_radius, _ = np.linalg.solve(basis, points[second] - points[first])
        radius = (abs(first_radius) + abs(second_radius)) / 2
        cylinder = _Cylinder(points[first] + first_radius * normals[first], axis / sine, radius)
        inliers = cylinder.select_inliers(points, normals, threshold)
        if len(inliers) > len(best_inliers) and cylinder.compute_arc_degrees(inliers) >= _MIN_ARC_DEGREES:
            best_cylinder, best_inliers = cylinder, inliers
    return best_cylinder, best_inliers


def _refine_cylinder(initial: _Cylinder, points: np.ndarray) -> _Cylinder:
    """Minimise the squared radial residuals of N x 3 `points`."""
    from scipy.optimize import least_squares

    tangents = compute_plane_frame(initial.axis)[:2]
    origin = initial.point + (points.mean(axis=0) - initial.point) @ initial.axis * initial.axis

    def create_cylinder(parameters: np.ndarray) -> _Cylinder:
        axis = initial.axis + parameters[2:4] @ tangents
        point = origin + initial.radius * parameters[:2] @ tangents
        return _Cylinder(point, axis / np.linalg.norm(axis), float(initial.radius * (1 + parameters[4])))

    solution = least_squares(lambda x: create_cylinder(x).compute_residuals(points) / initial.radius, np.zeros(5))
    return create_cylinder(solution.x)
