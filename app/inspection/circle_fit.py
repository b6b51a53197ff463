"""Fit a circle to the rim of a hole, or to the edge of a round face. Lengths are in metres, in the camera frame."""

from dataclasses import dataclass

import cv2
import numpy as np

from scanmend.app.core.errors import ScanmendError
from scanmend.app.core.scan import Scan
from scanmend.app.inspection.measurements import estimate_local_noise

_MIN_EDGE_POINT_COUNT = 16
_MIN_PLANE_POINT_COUNT = 30
_MAX_PLANE_COUNT = 3
_MIN_ARC_DEGREES = 120
_MIN_INLIER_FRACTION = 0.35
"""Of a plane's edge points. A ring has two circular edges, so the limit is below a half."""
_MAX_EDGE_RESIDUAL_PIXELS = 1.0
_MAX_FORM_ERROR_RATIO = 0.08
"""The RMS residual as a fraction of the radius, above which an edge is not circular."""
_HYPOTHESIS_COUNT = 200
_MAX_SAMPLE_COUNT = 3000
_MAX_GAP_DEGREES = 20


@dataclass(frozen=True, eq=False)
class CircleFit:
    """A circle in space, with the radial `residuals` of its edge points, which cover `arc_degrees`."""

    centre: np.ndarray
    normal: np.ndarray
    """A unit vector that faces the camera."""
    diameter: float
    arc_degrees: float
    residuals: np.ndarray


def fit_circle(scan: Scan, pixels: np.ndarray) -> CircleFit:
    """Fit the circular edge of the nearest flat face in the flat indices `pixels`, which surround that edge."""
    scan.require_calibration("Fitting a circle")
    rng = np.random.default_rng(0)
    remaining = pixels[scan.valid.ravel()[pixels]]
    circles = []
    if len(remaining) >= _MIN_PLANE_POINT_COUNT:
        footprint = float(np.median(scan.depth.ravel()[remaining])) / scan.camera.focal_length
        threshold = max(3 * np.nan_to_num(estimate_local_noise(scan, remaining)), footprint / 2)
        for _ in range(_MAX_PLANE_COUNT):
            points = scan.get_points_at(remaining).astype(float)
            origin, frame = _fit_dominant_plane(points, threshold, rng)
            edge_points = _find_edge_points(scan, pixels, origin, frame[2], threshold)
            if circle := _fit_circle_in_plane(edge_points, origin, frame, footprint, rng):
                circles.append(circle)
            remaining = remaining[np.abs((points - origin) @ frame[2]) > threshold]
            if len(remaining) < _MIN_PLANE_POINT_COUNT:
                break
    if not circles:
        raise ScanmendError(
            f"No circular edge of {_MIN_ARC_DEGREES}° or more was found in this region. "
            "Draw around one hole or round face, with a margin."
        )
    # A surface behind a rim can have a circular edge too, which is the rim's shadow.
    return min(circles, key=lambda circle: circle.centre[2])


def compute_arc_degrees(offsets: np.ndarray) -> float:
    """Return the longest arc around the origin that N x 2 `offsets` cover, with gaps of up to `_MAX_GAP_DEGREES`."""
    angles = np.sort(np.degrees(np.arctan2(offsets[:, 1], offsets[:, 0])))
    gaps = np.diff(angles, append=angles[0] + 360)
    if not (is_break := gaps > _MAX_GAP_DEGREES).any():
        return 360.0
    arc_starts, arc_ends = (angles + gaps)[is_break], np.append(angles[is_break][1:], angles[is_break][0] + 360)
    return float((arc_ends - arc_starts).max())


def compute_plane_frame(normal: np.ndarray) -> np.ndarray:
    """Return an orthonormal 3 x 3 matrix whose last row is the unit vector `normal`."""
    return np.vstack([np.linalg.svd(normal[None])[2][1:], normal])


def _fit_dominant_plane(
    points: np.ndarray, threshold: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return a point on the RANSAC plane of N x 3 `points`, and its frame, whose normal faces the camera."""
    sample = points[:: len(points) // _MAX_SAMPLE_COUNT + 1]
    first, second, third = sample[rng.integers(len(sample), size=(3, _HYPOTHESIS_COUNT))]
    normals = np.cross(second - first, third - first)
    lengths = np.linalg.norm(normals, axis=1)
    is_inlier = np.abs(sample @ normals.T - (first * normals).sum(axis=1)) < threshold * lengths
    inliers = sample[is_inlier[:, is_inlier.sum(axis=0).argmax()]] if is_inlier.any() else sample
    for _ in range(3):
        origin = inliers.mean(axis=0)
        normal = np.linalg.eigh((inliers - origin).T @ (inliers - origin))[1][:, 0]
        distances = np.abs((points - origin) @ normal)
        inliers = points[distances <= max(threshold, distances.min())]
    return origin, compute_plane_frame(-np.copysign(1, normal @ origin) * normal)


def _find_edge_points(
    scan: Scan, pixels: np.ndarray, origin: np.ndarray, normal: np.ndarray, threshold: float
) -> np.ndarray:
    """Return N x 3 points on the plane, midway between its pixels and neighbours that are behind it or invalid."""
    heights = (scan.get_points_at(pixels) - origin) @ normal
    is_on_plane, is_behind = np.zeros((2, *scan.shape), np.uint8)
    is_valid = scan.valid.ravel()[pixels]
    is_on_plane.ravel()[pixels] = is_valid & (np.abs(heights) <= threshold)
    is_behind.ravel()[pixels] = ~is_valid | (heights < -threshold)
    # Isolated dropouts and noise are not edges.
    _, components, statistics, _ = cv2.connectedComponentsWithStats(is_behind)
    is_behind &= np.take(statistics[:, cv2.CC_STAT_AREA], components.astype(int)) >= _MIN_EDGE_POINT_COUNT
    ray_x, ray_y = scan.camera.compute_rays(scan.shape)
    rays = []
    for first, second in ((np.s_[:-1], np.s_[1:]), (np.s_[:, :-1], np.s_[:, 1:])):
        is_edge = (is_on_plane[first] & is_behind[second] | is_behind[first] & is_on_plane[second]) > 0
        x, y = ((values[first][is_edge] + values[second][is_edge]) / 2 for values in (ray_x, ray_y))
        rays.append(np.column_stack([x, y, np.ones(len(x))]))
    directions = np.concatenate(rays)
    directions = directions[directions @ normal < -0.1]  # a ray along the plane has no stable intersection
    return directions * ((origin @ normal) / (directions @ normal))[:, None]


def _solve_circle(points: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the centre and the mean radius of the algebraic circle through N x 2 `points`."""
    design = np.column_stack([2 * points, np.ones(len(points))])
    centre = np.linalg.lstsq(design, np.square(points).sum(axis=1))[0][:2]
    return centre, float(np.linalg.norm(points - centre, axis=1).mean())


def _fit_circle_in_plane(
    edge_points: np.ndarray, origin: np.ndarray, frame: np.ndarray, footprint: float, rng: np.random.Generator
) -> CircleFit | None:
    """Fit N x 3 `edge_points` by RANSAC. `footprint` is the size of a pixel. Return None if they are not circular."""
    if len(edge_points) < _MIN_EDGE_POINT_COUNT:
        return None
    points = (edge_points - origin) @ frame[:2].T

    def select_inliers(subset: np.ndarray) -> np.ndarray:
        centre, radius = _solve_circle(subset)
        return points[np.abs(np.linalg.norm(points - centre, axis=1) - radius) < _MAX_EDGE_RESIDUAL_PIXELS * footprint]

    inliers = max(map(select_inliers, points[rng.integers(len(points), size=(_HYPOTHESIS_COUNT, 3))]), key=len)
    for _ in range(3):
        inliers = select_inliers(inliers) if len(inliers) >= _MIN_EDGE_POINT_COUNT else inliers
    if len(inliers) < max(_MIN_EDGE_POINT_COUNT, _MIN_INLIER_FRACTION * len(points)):
        return None
    centre, radius = _solve_circle(inliers)
    offsets = inliers - centre
    residuals, arc_degrees = np.linalg.norm(offsets, axis=1) - radius, compute_arc_degrees(offsets)
    if arc_degrees < _MIN_ARC_DEGREES or residuals.std() > _MAX_FORM_ERROR_RATIO * radius:
        return None
    return CircleFit(origin + centre @ frame[:2], frame[2], 2 * radius, arc_degrees, residuals)
