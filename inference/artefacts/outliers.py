"""The neighbourhood filter for clouds without a grid: how far each point is from the surface that its neighbours form.

A filter on neighbour distances must tolerate the sparsest part of the surface. This one measures the offset in units
of the neighbours' own spread, so it adapts to density and noise, and finds points that hover just above a surface.
"""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from scanmend.inference.geometry.kd_tree import KdTree, compute_squared_distance
from scanmend.inference.geometry.kernels import compiled

_NEIGHBOUR_COUNT = 16
_MAX_ISOLATION = 2.7
"""The Mahalanobis distance from the neighbours, times the distance to the nearest two in reference radii, at which a
point is an outlier. The second factor spares a sparse scan that lies just above a denser one."""
_MIN_RELATIVE_THICKNESS = 0.12
"""The spread that is added along every axis, relative to the neighbours' radius. It allows for curvature."""
_MAX_THICKNESS_IN_RADII = 0.8
"""Neighbours that are thicker than this many reference radii form no surface: they are outliers too."""
_MAX_GAP_RATIO = 3.0
"""The distance to the nearer half of the neighbours, relative to the radius that the farther half adds. It is 1 on a
surface of any density, and finds the outliers whose deviation other outliers mask."""
_REFERENCE_PERCENTILE = 90
"""The reference radius is this percentile of the cloud's neighbourhood radii."""
_REFERENCE_SAMPLE_SIZE = 2000
_SCREENING_ISOLATION = 1.7
"""A point is searched if it exceeds this isolation among the other points of its leaf."""
_SCREENING_RADIUS_RATIO = 2.5
"""All points of a leaf are searched if its radius exceeds this many reference radii."""
_MIN_LEAF_SIZE = 8
_LEAVES_PER_JOB = 8192
_NO_DISTANCE = 1e30
_DEVIATION, _NEAREST_DISTANCE, _THICKNESS, _RADIUS = range(4)


def compute_outlier_ratios(
    points: np.ndarray,
    tree: KdTree,
    map_jobs: Callable[[Callable[[np.ndarray], None], Iterable[np.ndarray]], Iterable[None]] = map,
) -> np.ndarray:
    """Return a float32 ratio for each of the N x 3 `points` of `tree`, which exceeds 1 for an outlier.

    Most points fit the other points of their leaf. They get 0, without a search. `map_jobs` may run jobs in parallel.
    """
    ratios = np.zeros(len(points), np.float32)
    if len(tree.records) <= 2 * _NEIGHBOUR_COUNT:
        return ratios
    sample = tree.indices[:: len(tree.records) // _REFERENCE_SAMPLE_SIZE | 1]
    reference_radius = np.percentile(
        _describe_neighbourhoods(points, tree, sample)[0][:, _RADIUS], _REFERENCE_PERCENTILE
    )
    filter_leaves = partial(_filter_leaves, points, tree, float(reference_radius), ratios)
    leaf_ranges = tree.leaf_ranges
    leaf_ranges = leaf_ranges[np.argsort(leaf_ranges[:, 0])]
    list(map_jobs(filter_leaves, np.array_split(leaf_ranges, len(leaf_ranges) // _LEAVES_PER_JOB + 1)))
    return ratios


def _filter_leaves(
    points: np.ndarray, tree: KdTree, reference_radius: float, ratios: np.ndarray, leaf_ranges: np.ndarray
) -> None:
    """Write the `ratios` of the points in the consecutive `leaf_ranges`."""
    start, stop = leaf_ranges[0, 0], leaf_ranges[-1, 1]
    leaf_sizes, max_thickness = leaf_ranges[:, 1] - leaf_ranges[:, 0], _MAX_THICKNESS_IN_RADII * reference_radius
    features = np.zeros((stop - start, 4), np.float32)
    _compare_with_groups(tree.records[start:stop], leaf_ranges - start, int(leaf_sizes.max()), features)
    is_candidate = (
        (_compute_isolation(features, reference_radius) > _SCREENING_ISOLATION)
        | (features[:, _THICKNESS] > max_thickness)
        | (features[:, _RADIUS] > _SCREENING_RADIUS_RATIO * reference_radius)
        | np.repeat(leaf_sizes < _MIN_LEAF_SIZE, leaf_sizes)
    )
    candidates = tree.indices[start:stop][is_candidate]
    features, distances = _describe_neighbourhoods(points, tree, candidates)
    inner, outer = distances[:, _NEIGHBOUR_COUNT // 2] ** 2, distances[:, -1] ** 2
    # The lower limit covers quantised coordinates, for which many neighbours are at one distance.
    gap_ratios = np.sqrt(inner / np.maximum(outer - inner, reference_radius**2 / 4))
    ratios[candidates] = np.max(
        [
            _compute_isolation(features, reference_radius) / _MAX_ISOLATION,
            features[:, _THICKNESS] / max_thickness,
            gap_ratios / _MAX_GAP_RATIO,
        ],
        axis=0,
    )


def _compute_isolation(features: np.ndarray, reference_radius: float) -> np.ndarray:
    """Return the statistic that `_MAX_ISOLATION` limits. Where the cloud is very sparse, its scale is the local one."""
    scale = np.maximum(reference_radius, features[:, _RADIUS] / 2)
    return features[:, _DEVIATION] * features[:, _NEAREST_DISTANCE] / scale


def _describe_neighbourhoods(points: np.ndarray, tree: KdTree, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compare the points at `indices` with their neighbours. Return the Q x 4 features, and the sorted distances."""
    group_size = _NEIGHBOUR_COUNT + 1
    distances, neighbours = tree.find_nearest(points[indices], group_size)
    starts = np.arange(0, neighbours.size, group_size, dtype=np.int32)
    features = np.zeros((len(indices), 4), np.float32)
    _compare_with_groups(
        points.take(neighbours.ravel(), axis=0), np.column_stack([starts, starts + group_size]), 1, features
    )
    return features, distances


@compiled
def _compare_with_groups(points: np.ndarray, ranges: np.ndarray, member_count: int, features: np.ndarray) -> None:
    """Compare each of the first `member_count` points of each of `ranges` with the other points of that range.

    Each writes the next row of `features`: its Mahalanobis distance from the others, its mean distance to the
    nearest two, their standard deviation along the normal, and their RMS radius.
    """
    row, sums = 0, np.zeros(9)
    for group in range(len(ranges)):
        start, stop = ranges[group, 0], ranges[group, 1]
        sums[:] = 0
        for index in range(start, stop):
            terms = _compute_moment_terms(points, index, start)
            for term in range(9):
                sums[term] += terms[term]
        weight = 1 / max(stop - start - 1, 1)
        for index in range(start, min(stop, start + member_count)):
            terms = _compute_moment_terms(points, index, start)
            x, y, z = (sums[0] - terms[0]) * weight, (sums[1] - terms[1]) * weight, (sums[2] - terms[2]) * weight
            xx = (sums[3] - terms[3]) * weight - x * x
            yy = (sums[4] - terms[4]) * weight - y * y
            zz = (sums[5] - terms[5]) * weight - z * z
            xy = (sums[6] - terms[6]) * weight - x * y
            xz = (sums[7] - terms[7]) * weight - x * z
            yz = (sums[8] - terms[8]) * weight - y * z
            x, y, z = terms[0] - x, terms[1] - y, terms[2] - z
            squared_radius = max(xx + yy + zz, 1e-8 * (x * x + y * y + z * z), 1e-18)
            ridge = _MIN_RELATIVE_THICKNESS**2 * squared_radius
            xx, yy, zz = xx + ridge, yy + ridge, zz + ridge
            # The cofactors of the covariance, which are its inverse times `determinant`.
            cofactor_xx, cofactor_yy, cofactor_zz = yy * zz - yz * yz, xx * zz - xz * xz, xx * yy - xy * xy
            cofactor_xy, cofactor_xz, cofactor_yz = xz * yz - xy * zz, xy * yz - xz * yy, xy * xz - xx * yz
            determinant = xx * cofactor_xx + xy * cofactor_xy + xz * cofactor_xz
            cofactor_trace = cofactor_xx + cofactor_yy + cofactor_zz
            u = cofactor_xx * x + cofactor_xy * y + cofactor_xz * z
            v = cofactor_xy * x + cofactor_yy * y + cofactor_yz * z
            w = cofactor_xz * x + cofactor_yz * y + cofactor_zz * z
            features[row, _DEVIATION] = np.sqrt(max((u * x + v * y + w * z) / determinant, 0.0))
            features[row, _NEAREST_DISTANCE] = _compute_nearest_distance(points, index, start, stop)
            # The smallest eigenvalue dominates the inverse, so no eigendecomposition is needed.
            features[row, _THICKNESS] = np.sqrt(max(determinant / cofactor_trace - ridge, 0.0))
            features[row, _RADIUS] = np.sqrt(squared_radius)
            row += 1


@compiled
def _compute_nearest_distance(points: np.ndarray, index: int, start: int, stop: int) -> float:
    """Return the mean distance from the point `index` to the nearest two others in the range `start` to `stop`."""
    nearest, second_nearest = np.float32(_NO_DISTANCE), np.float32(_NO_DISTANCE)
    for other in range(start, stop):
        distance = np.float32(
            _NO_DISTANCE if other == index else compute_squared_distance(points, index, points, other)
        )
        nearest, second_nearest = min(nearest, distance), min(second_nearest, max(nearest, distance))
    return float(np.sqrt(nearest) + np.sqrt(second_nearest)) / 2


@compiled
def _compute_moment_terms(points: np.ndarray, index: int, origin_index: int) -> tuple[float, ...]:
    """Return the coordinates of a point relative to the point `origin_index`, and their six products."""
    x = np.float64(points[index, 0] - points[origin_index, 0])
    y = np.float64(points[index, 1] - points[origin_index, 1])
    z = np.float64(points[index, 2] - points[origin_index, 2])
    return x, y, z, x * x, y * y, z * z, x * y, x * z, y * z
