"""Compiled comparisons between the points of a source view and the depth image of a target view.

In every function, `source_to_target` is the 4 x 4 float32 transform between the two camera frames, and `indices`
selects rows of `source.points`.
"""

from typing import NamedTuple

import numpy as np

from scanmend.app.core.scan import Scan
from scanmend.app.core.surface_geometry import compute_normals
from scanmend.inference.geometry.kernels import compiled, inlined

FAR_DEPTH = np.float32(1e9)
"""The depth, in metres, that represents no surface."""
_NORMAL_WINDOW_PX = 3
_MAX_SLOPE_FOOTPRINTS = 5
"""A 2 x 2 pixel block whose depth range exceeds this many pixel footprints contains a depth discontinuity."""
_MIN_FREE_SPACE_PIXELS = 9
"""A free-space violation requires this many pixels of a 4 x 4 block, a majority, to lie behind the point."""
_SEARCH_RADIUS_SAMPLES = 3
"""The correspondence search tests this many pixels on each side of a projection."""


class PinholeView(NamedTuple):
    """A scan's valid points, indexed by an ideal pinhole image so that compiled code needs only one camera model."""

    points: np.ndarray
    """N x 3, in metres in the camera frame, in the scan's raster order."""
    normals: np.ndarray
    """N x 3 unit vectors that face the camera."""
    pixel_indices: np.ndarray
    """Each point's flat index in `depth`."""
    depth: np.ndarray
    """In metres; 0 where there is no point."""
    point_indices: np.ndarray
    """For each pixel of `depth`, the index of its nearest point, or -1."""
    intrinsics: np.ndarray
    """fx, fy, cx and cy, in pixels."""


def create_pinhole_view(scan: Scan) -> PinholeView:
    """Index `scan` by pinhole pixel. Range grids and scans with lens distortion are reprojected."""
    pixel_indices = np.flatnonzero(scan.valid)
    points = scan.points.reshape(-1, 3).take(pixel_indices, axis=0)
    point_normals = compute_normals(scan, _NORMAL_WINDOW_PX).reshape(-1, 3).take(pixel_indices, axis=0)
    pinhole = scan.camera.pinhole
    intrinsics = np.array(pinhole.parameters, np.float32)
    shape = scan.shape
    if scan.cloud is not None or scan.camera != pinhole:
        image_size = np.array(shape[::-1])
        positions = np.rint(pinhole.project_points(points)).clip(-image_size, 2 * image_size)
        origin = positions.min(axis=0) - 1
        columns, rows = (positions - origin).astype(np.int64).T
        intrinsics[2:] -= origin
        shape = (rows.max() + 2, columns.max() + 2)
        pixel_indices = rows * shape[1] + columns
    depth, point_indices = np.zeros(shape, np.float32), np.full(shape, -1, np.int32)
    _rasterise_points(points, pixel_indices, depth.ravel(), point_indices.ravel())
    return PinholeView(points, point_normals, pixel_indices.astype(np.int32), depth, point_indices, intrinsics)


@compiled
def _rasterise_points(
    points: np.ndarray, pixel_indices: np.ndarray, depth: np.ndarray, point_indices: np.ndarray
) -> None:
    for index, pixel in enumerate(pixel_indices):
        if not 0 < depth[pixel] <= points[index, 2]:
            depth[pixel], point_indices[pixel] = points[index, 2], index


type _Vector = tuple[float, float, float]


@inlined
def _rotate_vector(matrix: np.ndarray, vectors: np.ndarray, index: int) -> _Vector:
    x, y, z = vectors[index, 0], vectors[index, 1], vectors[index, 2]
    return (
        matrix[0, 0] * x + matrix[0, 1] * y + matrix[0, 2] * z,
        matrix[1, 0] * x + matrix[1, 1] * y + matrix[1, 2] * z,
        matrix[2, 0] * x + matrix[2, 1] * y + matrix[2, 2] * z,
    )


@inlined
def _transform_point(matrix: np.ndarray, points: np.ndarray, index: int) -> _Vector:
    x, y, z = _rotate_vector(matrix, points, index)
    return x + matrix[0, 3], y + matrix[1, 3], z + matrix[2, 3]


@inlined
def _project_point(point: _Vector, intrinsics: np.ndarray, shape: tuple[int, ...]) -> tuple[int, int]:
    """Return the top left row and column of the 2 x 2 pixel block around `point`; the row is -1 outside the frustum."""
    column = point[0] / point[2] * intrinsics[0] + intrinsics[2]
    row = point[1] / point[2] * intrinsics[1] + intrinsics[3]
    is_inside = (point[2] > 0) & (column >= 0) & (column < shape[1] - 1) & (row >= 0) & (row < shape[0] - 1)
    return (int(row) + 1) * is_inside - 1, int(column)


@inlined
def _compute_squared_distance(vector: _Vector, vectors: np.ndarray, index: int) -> float:
    x, y, z = vector[0] - vectors[index, 0], vector[1] - vectors[index, 1], vector[2] - vectors[index, 2]
    return float(x * x + y * y + z * z)


@compiled
def measure_differences(
    source: PinholeView, indices: np.ndarray, source_to_target: np.ndarray, target: PinholeView
) -> np.ndarray:
    """Return N x 2 absolute differences from `target`: of depth in metres, and of unit normals.

    Both are `FAR_DEPTH` where `target` has no measurement.
    """
    differences = np.full((len(indices), 2), FAR_DEPTH)
    for output_index, index in enumerate(indices):
        point = _transform_point(source_to_target, source.points, index)
        row, column = _project_point(point, target.intrinsics, target.depth.shape)
        block = target.depth[row : row + 2, column : column + 2]
        if row < 0 or block.min() == 0:
            continue
        normal = _rotate_vector(source_to_target, source.normals, index)
        normal_difference = _compute_squared_distance(normal, target.normals, target.point_indices[row, column])
        differences[output_index, 0] = abs(block.mean() - point[2])
        differences[output_index, 1] = np.sqrt(normal_difference)
    return differences


@compiled
def count_support(
    source: PinholeView,
    source_to_target: np.ndarray,
    target: PinholeView,
    depth_tolerances: np.ndarray,
    support_counts: np.ndarray,
    max_count: int,
) -> None:
    """Increment `support_counts`, up to `max_count`, where `target` agrees within `depth_tolerances` metres."""
    points, target_depth, intrinsics = source.points, target.depth, target.intrinsics
    for index in range(len(points)):
        if support_counts[index] >= max_count:
            continue
        point = _transform_point(source_to_target, points, index)
        row, column = _project_point(point, intrinsics, target_depth.shape)
        if row < 0:
            continue
        min_depth, max_depth, min_difference = FAR_DEPTH, np.float32(0), FAR_DEPTH
        for v in (row, row + 1):
            for u in (column, column + 1):
                depth = target_depth[v, u]
                if depth > 0:
                    min_depth, max_depth = min(min_depth, depth), max(max_depth, depth)
                    min_difference = min(min_difference, abs(depth - point[2]))
        is_continuous = (max_depth - min_depth) * intrinsics[0] < _MAX_SLOPE_FOOTPRINTS * point[2]
        is_on_slope = is_continuous & (min_depth <= point[2]) & (point[2] <= max_depth)
        support_counts[index] += is_on_slope | (min_difference < depth_tolerances[index])


@compiled
def match_surface(
    source: PinholeView,
    indices: np.ndarray,
    source_to_target: np.ndarray,
    target: PinholeView,
    distance_tolerances: np.ndarray,
    normal_tolerance: float,
    max_normal_gain: float,
    sufficient_residual: float,
    residuals: np.ndarray,
) -> None:
    """Lower each of `residuals` to that of the best corresponding point in `target`.

    A residual is the Euclidean norm of the position difference over `distance_tolerances` and the unit normal
    difference over `normal_tolerance`, but at most `max_normal_gain` times the position term. A point's search stops
    once it is below `sufficient_residual`.
    """
    points, source_normals = source.points, source.normals
    target_points, target_normals, point_indices = target.points, target.normals, target.point_indices
    intrinsics = target.intrinsics
    height, width = point_indices.shape
    normal_weight, sufficient = 1 / normal_tolerance**2, sufficient_residual**2
    for index in indices:
        best = residuals[index] ** 2
        point = _transform_point(source_to_target, points, index)
        row, column = _project_point(point, intrinsics, point_indices.shape)
        if row < 0:
            continue
        normal = _rotate_vector(source_to_target, source_normals, index)
        distance_weight = 1 / distance_tolerances[index] ** 2
        stride = max(1, int(distance_tolerances[index] * intrinsics[0] / point[2] / _SEARCH_RADIUS_SAMPLES))
        # Offsets run 0, 1, -1, 2, -2 and so on, because the projection itself is usually a sufficient match.
        for row_step in range(2 * _SEARCH_RADIUS_SAMPLES + 1):
            v = row + stride * ((row_step + 1) // 2 if row_step % 2 else -row_step // 2)
            for column_step in range(2 * _SEARCH_RADIUS_SAMPLES + 1):
                u = column + stride * ((column_step + 1) // 2 if column_step % 2 else -column_step // 2)
                match = point_indices[v, u] if 0 <= v < height and 0 <= u < width else -1
                if match >= 0:
                    residual = distance_weight * _compute_squared_distance(point, target_points, match)
                    if residual < best:
                        normal_term = normal_weight * _compute_squared_distance(normal, target_normals, match)
                        best = min(best, residual + normal_term, residual * max_normal_gain**2)
                        if best < sufficient:
                            break
            if best < sufficient:
                break
        residuals[index] = np.sqrt(best)


@compiled
def count_observations(
    source: PinholeView,
    indices: np.ndarray,
    source_to_target: np.ndarray,
    target: PinholeView,
    occlusion_margins: np.ndarray,
    min_incidence_cosine: float,
    counts: np.ndarray,
) -> None:
    """Count `target` for each point that it could have measured: in its frustum, facing it and not occluded.

    Column 0 of the N x 2 `counts` is incremented where `target` has a depth on that ray, and column 1 where it has
    none. A depth less than `occlusion_margins` metres in front of the point does not occlude it.
    """
    for index in indices:
        point = _transform_point(source_to_target, source.points, index)
        row, column = _project_point(point, target.intrinsics, target.depth.shape)
        normal = _rotate_vector(source_to_target, source.normals, index)
        distance = np.sqrt(point[0] ** 2 + point[1] ** 2 + point[2] ** 2)
        incidence_cosine = -(normal[0] * point[0] + normal[1] * point[1] + normal[2] * point[2]) / distance
        if row < 0 or incidence_cosine < min_incidence_cosine:
            continue
        min_depth = FAR_DEPTH
        for v in (row, row + 1):
            for u in (column, column + 1):
                if target.depth[v, u] > 0:
                    min_depth = min(min_depth, target.depth[v, u])
        if min_depth > point[2] - occlusion_margins[index]:
            counts[index, int(min_depth == FAR_DEPTH)] += 1


@compiled
def count_free_space_violations(
    source: PinholeView,
    indices: np.ndarray,
    source_to_target: np.ndarray,
    target: PinholeView,
    target_confirmed: np.ndarray,
    depth_tolerances: np.ndarray,
    violation_counts: np.ndarray,
) -> None:
    """Increment `violation_counts` where rays of `target` pass through a point and end on a confirmed surface.

    `target_confirmed` has the shape of `target.depth`. Without it, a ghost behind a wall would invalidate the wall.
    """
    points, target_depth, intrinsics = source.points, target.depth, target.intrinsics
    height, width = target_depth.shape
    for index in indices:
        point = _transform_point(source_to_target, points, index)
        row, column = _project_point(point, intrinsics, target_depth.shape)
        if row < 0:
            continue
        free_pixel_count, is_blocked = 0, False
        for v in range(max(row - 1, 0), min(row + 3, height)):
            for u in range(max(column - 1, 0), min(column + 3, width)):
                if target_depth[v, u] > point[2] + depth_tolerances[index]:
                    free_pixel_count += target_confirmed[v, u]
                elif target_depth[v, u]:
                    is_blocked = True
        violation_counts[index] += (free_pixel_count >= _MIN_FREE_SPACE_PIXELS) & (not is_blocked)


@compiled
def render_depth(
    source: PinholeView, indices: np.ndarray, source_to_target: np.ndarray, target: PinholeView, z_buffer: np.ndarray
) -> None:
    """Splat the selected points into `z_buffer`, which has the shape of `target.depth`."""
    points, intrinsics = source.points, target.intrinsics
    for index in indices:
        point = _transform_point(source_to_target, points, index)
        row, column = _project_point(point, intrinsics, z_buffer.shape)
        if row >= 0:
            for v in (row, row + 1):
                for u in (column, column + 1):
                    z_buffer[v, u] = min(z_buffer[v, u], point[2])
