"""Choose the viewpoints from which a point cloud is rendered."""

from collections.abc import Iterator

import numpy as np

from scanmend.app.core.camera import compute_look_at_pose
from scanmend.app.core.point_cloud import PointCloud, ScanOrCloud, sample_indices
from scanmend.app.core.scan import Scan
from scanmend.app.core.virtual_view import VirtualView, render_view

MAX_RENDERED_POINT_COUNT = 1_500_000
_PLANNING_POINT_COUNT = 40_000
_DISTANCE_IN_DIAGONALS = 1.5
_MIN_COVERAGE_GAIN = 0.02
"""A viewpoint is used if it shows this fraction of the points for the first time."""
_MIN_SENSOR_COVERAGE = 0.97
"""The origin is the sensor's position if this fraction of the points is visible from it."""
_MIN_SCAN_COVERAGE = 0.9
"""A cloud is a single scan in another frame if this fraction is visible along its least occluded axis."""
_AXIS_COUNT = 100
_AXIS_SAMPLE_SIZE = 5000
_AXIS_GRID_SIZE = 128
_AXIS_DEPTH_TOLERANCE = 3
"""In grid cells."""
_AXIS_FRACTION_TOLERANCE = 0.01
_CURVATURE_STEP_PX = 4
_MAX_SLOPE_CHANGE = 0.3
_MIN_OBJECT_CONVEXITY = 0.17
_PLANE_SAMPLE_SIZE = 3000
_PLANE_HYPOTHESIS_COUNT = 300
_PLANE_TOLERANCE_IN_DIAGONALS = 0.005
_MIN_PLANE_FRACTION = 0.2
_OBLIQUE_TANGENT = 1.0
"""The oblique viewpoints are 45 degrees above the floor."""


def plan_viewpoints(cloud: PointCloud) -> Iterator[np.ndarray]:
    """Yield 4 x 4 camera-to-local poses that together show most of `cloud`, starting with the main view."""
    planning_indices = sample_indices(cloud.valid, _PLANNING_POINT_COUNT)
    points = cloud.get_points_at(planning_indices)
    is_covered = np.zeros(len(points), bool)
    for pose, min_gain in _list_viewpoints(cloud, planning_indices):
        is_visible = render_view(cloud, planning_indices, pose).locate_points(points) >= 0
        required_count = (_MIN_COVERAGE_GAIN if is_covered.any() else min_gain) * len(points)
        if np.count_nonzero(is_visible & ~is_covered) >= required_count:
            is_covered |= is_visible
            yield pose
            if is_covered.mean() > 1 - _MIN_COVERAGE_GAIN:
                return


def render_main_view(cloud: PointCloud, max_point_count: int = MAX_RENDERED_POINT_COUNT) -> VirtualView:
    """Render `cloud` as its sensor saw it if it is one scan, else from above its floor or along its thinnest axis."""
    return render_view(cloud, sample_indices(cloud.valid, max_point_count), next(plan_viewpoints(cloud)))


def render_thumbnail_scan(data: ScanOrCloud) -> Scan:
    """Return a scan itself, and for a cloud its main view at a low resolution."""
    return render_main_view(data, _PLANNING_POINT_COUNT).scan if isinstance(data, PointCloud) else data


def _list_viewpoints(cloud: PointCloud, planning_indices: np.ndarray) -> Iterator[tuple[np.ndarray, float]]:
    """Yield camera-to-local poses by priority, each with the fraction of points that it must show as the main view."""
    points = cloud.sampled_points.astype(np.float64)
    lower, upper = cloud.bounds
    centre, diagonal = (lower + upper) / 2, float(np.linalg.norm(upper - lower)) or 1.0
    if (lower[2] > 0 or upper[2] < 0) and not cloud.source_transform[:3, 3].any():
        yield np.diag([1.0, 1, 1, 1] if lower[2] > 0 else [1.0, -1, -1, 1]), _MIN_SENSOR_COVERAGE
    offsets = points.clip(lower, upper) - centre
    normal = _find_floor_normal(points[:: len(points) // _PLANE_SAMPLE_SIZE | 1], diagonal)

    def create_pose(direction: np.ndarray) -> np.ndarray:
        unit_direction = direction / np.linalg.norm(direction)
        # The part model expects the floor at the bottom of an oblique view.
        up_candidates = [*([] if normal is None else [normal]), np.eye(3)[2], np.eye(3)[1]]
        up = next(axis for axis in up_candidates if abs(axis @ unit_direction) < 0.8)
        return compute_look_at_pose(centre + _DISTANCE_IN_DIAGONALS * diagonal * unit_direction, centre, -up)

    scan_axis = _find_least_occluded_axis(cloud, centre)
    convexity = _measure_convexity(render_view(cloud, planning_indices, create_pose(scan_axis)).scan)
    # Objects alone are clearly convex towards their sensor. A scene is seen from above its floor, or into its bin.
    side = convexity if abs(convexity) > _MIN_OBJECT_CONVEXITY else -convexity if normal is None else normal @ scan_axis
    yield create_pose(-scan_axis if side < 0 else scan_axis), _MIN_SCAN_COVERAGE
    if normal is None:
        axes = np.linalg.eigh(offsets.T @ offsets)[1].T
        directions = [sign * axis * np.sign(axis[np.abs(axis).argmax()]) for axis in axes for sign in (1, -1)]
    else:
        offsets -= np.outer(offsets @ normal, normal)
        long_axis = np.linalg.eigh(offsets.T @ offsets)[1][:, 2]
        axes = np.array([np.cross(normal, long_axis), long_axis])
        directions = [normal, *(normal + sign * _OBLIQUE_TANGENT * axis for axis in axes for sign in (1, -1))]
    yield from ((create_pose(direction), 0.0) for direction in directions)


def _find_least_occluded_axis(cloud: PointCloud, centre: np.ndarray) -> np.ndarray:
    """Return the unit axis along which the fewest points hide others. For a single scan, that is near the sensor's."""
    points = cloud.get_points_at(sample_indices(cloud.valid, _AXIS_SAMPLE_SIZE)) - centre
    cell_size = 2 * cloud.point_spacing * np.sqrt(np.count_nonzero(cloud.valid) / len(points))
    z = (np.arange(_AXIS_COUNT) + 0.5) / _AXIS_COUNT  # a Fibonacci lattice on a hemisphere
    angles, radii = np.pi * (3 - np.sqrt(5)) * np.arange(_AXIS_COUNT), np.sqrt(1 - z * z)
    axes = np.column_stack([radii * np.cos(angles), radii * np.sin(angles), z])
    x_axes = np.column_stack([-np.sin(angles), np.cos(angles), np.zeros(_AXIS_COUNT)])
    hidden_fractions = np.empty(_AXIS_COUNT)
    for index, rotation in enumerate(np.stack([x_axes, np.cross(axes, x_axes), axes], axis=1)):
        x, y, depths = rotation @ points.T / cell_size
        cells = (
            np.floor(x).astype(np.intp) % _AXIS_GRID_SIZE * _AXIS_GRID_SIZE
            + np.floor(y).astype(np.intp) % _AXIS_GRID_SIZE
        )
        front_depths = np.full(_AXIS_GRID_SIZE**2, np.inf)
        np.minimum.at(front_depths, cells, depths)
        hidden_fractions[index] = np.mean(depths - front_depths[cells] > _AXIS_DEPTH_TOLERANCE)
    best_axes = axes[hidden_fractions <= hidden_fractions.min() + _AXIS_FRACTION_TOLERANCE]
    return np.linalg.eigh(best_axes.T @ best_axes)[1][:, 2]


def _measure_convexity(scan: Scan) -> float:
    """Return the mean clipped curvature of the smooth surfaces of `scan`, from -1 for concave to 1 for convex."""
    depth, step, curvatures = scan.depth / scan.point_spacing, _CURVATURE_STEP_PX, []
    for image in (depth, depth.T):
        before, middle, after = image[: -2 * step], image[step:-step], image[2 * step :]
        is_smooth = (middle > 0) & (np.maximum(np.abs(before - middle), np.abs(after - middle)) < 2 * step)
        curvatures.append((before + after - 2 * middle)[is_smooth] / (step * _MAX_SLOPE_CHANGE))
    return float(np.concatenate([*curvatures, [0]]).clip(-1, 1).mean())


def _find_floor_normal(points: np.ndarray, diagonal: float) -> np.ndarray | None:
    """Return the normal of the dominant plane of the N x 3 `points`, towards the objects on it, or None."""
    if len(points) < 3:
        return None
    corners = points[np.random.default_rng(0).integers(len(points), size=(3, _PLANE_HYPOTHESIS_COUNT))]
    normals = np.cross(corners[1] - corners[0], corners[2] - corners[0])
    lengths = np.linalg.norm(normals, axis=1)
    heights = normals @ points.T - np.einsum("ij,ij->i", normals, corners[0])[:, None]
    tolerance = _PLANE_TOLERANCE_IN_DIAGONALS * diagonal
    is_inlier = max(np.abs(heights) < tolerance * lengths[:, None], key=np.count_nonzero)
    if is_inlier.mean() < _MIN_PLANE_FRACTION:
        return None
    offsets = points - points[is_inlier].mean(axis=0)
    axes = np.linalg.eigh(offsets[is_inlier].T @ offsets[is_inlier])[1]
    coordinates = offsets @ axes
    # Points beside the plane do not count, because they may be the floor below a table.
    lower, upper = np.percentile(coordinates[is_inlier, 1:], (5, 95), axis=0)
    is_over_plane = ((coordinates[:, 1:] > lower) & (coordinates[:, 1:] < upper)).all(axis=1)
    balance = np.sign(coordinates[is_over_plane & (np.abs(coordinates[:, 0]) > 2 * tolerance), 0]).sum()
    return axes[:, 0] * (-1 if balance < 0 else 1)
