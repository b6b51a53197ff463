"""The epipolar tangency constraint: residuals and Jacobians for pairs of views.

Two planes through the baseline of any two cameras are tangent to the object, each at a frontier point. Both silhouettes
must therefore give the same two planes. The world's origin must lie in the object.
"""

import math
from typing import NamedTuple

import numpy as np

from scanmend.inference.geometry.kernels import compiled
from scanmend.inference.silhouettes.silhouettes import DIRECTION_COUNT, Silhouettes

PARAMETER_COUNT = 7
"""A camera's increments: a rotation vector about the origin (3), translations along its x and y (2), the log of its
distance, and the log of its focal length at constant magnification."""
_MIN_COSINE, _COSINE_FADE = 0.3, 0.3
"""A residual fades out as its plane rotates away from the origin, because the baseline may intersect the object."""
_MIN_BASELINE_RATIO = 0.06
"""Residuals fade out below twice this ratio of baseline to distance, where the baseline's direction is unstable."""


class Tangencies(NamedTuple):
    """The two tangency constraints of each of P pairs of views."""

    residuals: np.ndarray
    """P x 2: the distance between both views' tangent planes, in object radii."""
    weights: np.ndarray
    """P x 2, from 0 to 1. A weight is 0 if a silhouette is truncated there, or if there is no tangent plane."""
    jacobians: np.ndarray
    """P x 2 x 2 x `PARAMETER_COUNT`, indexed by pair, plane, camera and parameter."""


def compute_tangencies(
    silhouettes: Silhouettes, poses: np.ndarray, view_indices: np.ndarray, pairs: np.ndarray, focal_scale: float
) -> Tangencies:
    """Evaluate P x 2 `pairs` of indices into N x 3 x 4 world-to-camera `poses`.

    `view_indices` gives the index of each pose's contour. `focal_scale` multiplies the focal lengths with which
    `silhouettes` were normalised.
    """
    rotations, translations = poses[:, :, :3], poses[:, :, 3]
    tangencies = Tangencies(
        np.zeros((len(pairs), 2)), np.zeros((len(pairs), 2)), np.zeros((len(pairs), 2, 2, PARAMETER_COUNT))
    )
    _evaluate_pairs(
        silhouettes.extreme_points,
        np.ascontiguousarray(poses),
        np.ascontiguousarray(-np.einsum("nji,nj->ni", rotations, translations)),
        np.abs(translations[:, 2]) * silhouettes.radii[view_indices] / focal_scale,
        np.ascontiguousarray(view_indices, np.int64),
        np.ascontiguousarray(pairs, np.int64),
        1 / float(focal_scale),
        *tangencies,
    )
    return tangencies


type _Vector = tuple[float, float, float]


@compiled
def _dot(first: _Vector, second: _Vector) -> float:
    return first[0] * second[0] + first[1] * second[1] + first[2] * second[2]


@compiled
def _combine(first_factor: float, first: _Vector, second_factor: float, second: _Vector) -> _Vector:
    return (
        first_factor * first[0] + second_factor * second[0],
        first_factor * first[1] + second_factor * second[1],
        first_factor * first[2] + second_factor * second[2],
    )


@compiled
def _cross(first: _Vector, second: _Vector) -> _Vector:
    return (
        first[1] * second[2] - first[2] * second[1],
        first[2] * second[0] - first[0] * second[2],
        first[0] * second[1] - first[1] * second[0],
    )


@compiled
def _evaluate_pairs(
    extreme_points: np.ndarray,
    poses: np.ndarray,
    positions: np.ndarray,
    object_radii: np.ndarray,
    view_indices: np.ndarray,
    pairs: np.ndarray,
    inverse_focal_scale: float,
    residuals: np.ndarray,
    weights: np.ndarray,
    jacobians: np.ndarray,
) -> None:
    """Fill the fields of `Tangencies`. `object_radii` is each silhouette's radius at the origin, in world units."""

    def rotate_to_camera(camera: int, vector: _Vector) -> _Vector:
        return (
            _dot((poses[camera, 0, 0], poses[camera, 0, 1], poses[camera, 0, 2]), vector),
            _dot((poses[camera, 1, 0], poses[camera, 1, 1], poses[camera, 1, 2]), vector),
            _dot((poses[camera, 2, 0], poses[camera, 2, 1], poses[camera, 2, 2]), vector),
        )

    # For each plane and camera: the tangent ray's x and y, its component along the baseline over its distance from it,
    # that distance, and the cosine and sine of its angle about the baseline.
    rays = np.empty((2, 2, 6))
    for pair in range(len(pairs)):
        first, second = pairs[pair, 0], pairs[pair, 1]
        if view_indices[first] == view_indices[second]:
            continue
        position = positions[first, 0], positions[first, 1], positions[first, 2]
        offset = _combine(1.0, (positions[second, 0], positions[second, 1], positions[second, 2]), -1.0, position)
        baseline_length = math.sqrt(_dot(offset, offset)) + 1e-12
        baseline = _combine(1 / baseline_length, offset, 0.0, offset)
        inward = _combine(_dot(position, baseline), baseline, -1.0, position)
        origin_distance = math.sqrt(_dot(inward, inward)) + 1e-12
        inward = _combine(1 / origin_distance, inward, 0.0, inward)
        sideways = _cross(baseline, inward)
        radius = (object_radii[first] + object_radii[second]) / 2
        iteration_count = 2 if origin_distance > 3 * radius else 3
        baseline_weight = min(max(baseline_length / (_MIN_BASELINE_RATIO * origin_distance) - 1, 0.0), 1.0)
        weights[pair, 0] = weights[pair, 1] = baseline_weight
        for member in range(2):
            camera = pairs[pair, member]
            view = view_indices[camera]
            camera_inward, camera_sideways = rotate_to_camera(camera, inward), rotate_to_camera(camera, sideways)
            camera_baseline = _cross(camera_inward, camera_sideways)
            for plane in range(2):
                sign = 1.0 - 2 * plane
                cosine, sine = 1.0, 0.0
                # Newton's method: rotate the plane to the contour's extreme point along the plane's normal.
                for _ in range(iteration_count):
                    x, y, _z = _combine(sign * cosine, camera_sideways, -sign * sine, camera_inward)
                    ratio = x / (abs(x) + abs(y) + 1e-12)
                    index = int((1 - ratio if y >= 0 else 3 + ratio) * (DIRECTION_COUNT // 4)) & (DIRECTION_COUNT - 1)
                    following = (index + 1) & (DIRECTION_COUNT - 1)
                    step_x = extreme_points[view, following, 0] - extreme_points[view, index, 0]
                    step_y = extreme_points[view, following, 1] - extreme_points[view, index, 1]
                    index = following if x * step_x + y * step_y > 0 else index
                    ray = (
                        extreme_points[view, index, 0] * inverse_focal_scale,
                        extreme_points[view, index, 1] * inverse_focal_scale,
                        1.0,
                    )
                    cosine, sine = _dot(ray, camera_inward), _dot(ray, camera_sideways)
                    if cosine <= 0:
                        break
                inverse_radius = 1 / math.sqrt(cosine * cosine + sine * sine + 1e-24)
                weight = max((cosine * inverse_radius - _MIN_COSINE) / _COSINE_FADE, 0.0)
                weights[pair, plane] = min(weights[pair, plane], min(weight, 1 - extreme_points[view, index, 2]))
                rays[plane, member, 0], rays[plane, member, 1] = ray[0], ray[1]
                rays[plane, member, 2] = _dot(ray, camera_baseline) * inverse_radius
                rays[plane, member, 3] = inverse_radius
                rays[plane, member, 4], rays[plane, member, 5] = cosine * inverse_radius, sine * inverse_radius

        for plane in range(2):
            if weights[pair, plane] == 0:
                continue
            cosine, sine = rays[plane, 0, 4] + rays[plane, 1, 4], rays[plane, 0, 5] + rays[plane, 1, 5]
            norm = math.sqrt(cosine * cosine + sine * sine)
            cosine, sine = cosine / norm, sine / norm
            normal = _combine(cosine, sideways, -sine, inward)
            # The origin's distance from the baseline, over that of the frontier point.
            parallax = origin_distance * (rays[plane, 0, 2] - rays[plane, 1, 2]) / baseline_length
            residual = 2 * origin_distance * (rays[plane, 0, 5] * cosine - rays[plane, 0, 4] * sine) / radius
            residuals[pair, plane] = residual
            for member in range(2):
                camera = pairs[pair, member]
                gradient = rotate_to_camera(camera, _combine((1 - 2 * member) / radius, normal, 0.0, normal))
                translation = poses[camera, 0, 3], poses[camera, 1, 3], poses[camera, 2, 3]
                ray = rays[plane, member, 0], rays[plane, member, 1], 1.0
                frontier_point = _combine(origin_distance * rays[plane, member, 3], ray, -parallax, translation)
                moment = _cross(gradient, frontier_point)
                for axis in range(3):
                    jacobians[pair, plane, member, axis] = moment[axis]
                jacobians[pair, plane, member, 3] = -parallax * gradient[0]
                jacobians[pair, plane, member, 4] = -parallax * gradient[1]
                jacobians[pair, plane, member, 5] = -parallax * _dot(gradient, translation)
                jacobians[pair, plane, member, 6] = gradient[2] * frontier_point[2]
