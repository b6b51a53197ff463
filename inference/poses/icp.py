"""Point-to-plane iterative closest point (ICP) registration of a mesh to scan points."""

import numpy as np

from scanmend.inference.geometry.kernels import compiled
from scanmend.inference.poses.inlining import kernel_helper
from scanmend.inference.poses.projection import (
    MIN_DEPTH_RATIO,
    Vector,
    compute_dot_product,
    compute_inlier_threshold,
    locate_voxel,
    rotate_to_mesh,
    transform_vector,
)
from scanmend.inference.poses.scene import ObservedScene
from scanmend.inference.poses.template import Template

_MIN_NORMAL_COSINE = 0.3
"""Minimum cosine between the normals of a scan point and of its corresponding mesh point."""
_POINT_TO_POINT_WEIGHT = 0.06
"""Weight of point-to-point residuals. Only they constrain a planar face, through the points beyond its boundary."""
_ANNEALING_RATE = 1.5
"""The maximum correspondence distance reaches its final value after `iteration_count / _ANNEALING_RATE` iterations."""
_DAMPING = 3e-4
"""Levenberg damping, as a fraction of the total weight of the residuals."""
_ROTATION_DAMPING_FACTOR = 0.1
_CONVERGED_STEP_RATIO = 0.04
"""A step below this fraction of the maximum correspondence distance ends the iterations at that distance."""
_BOUNDS_POINT_COUNT = 150
_MIN_INITIAL_DISTANCE_FACTOR = 2
_FINAL_DISTANCE_FACTOR = 1.5
"""The maximum correspondence distance of `refine_against_points`, in inlier thresholds."""


@compiled
def refine_against_points(
    template: Template,
    scene: ObservedScene,
    poses: np.ndarray,
    max_distance_ratio: float,
    iteration_count: int,
    point_count: int,
) -> None:
    """Register P x 4 x 4 mesh-to-camera `poses`, in place, to about `point_count` usable points near each.

    `max_distance_ratio` is the initial maximum correspondence distance, in mesh diameters.
    """
    threshold = compute_inlier_threshold(template.diameter, scene.noise)
    max_distance = max(max_distance_ratio * template.diameter, _MIN_INITIAL_DISTANCE_FACTOR * threshold)
    for index in range(len(poses)):
        points, normals = _sample_nearby_points(template, scene, poses[index], 2 * max_distance, point_count)
        pose = run_icp(
            template, poses[index], points, normals, max_distance, _FINAL_DISTANCE_FACTOR * threshold, iteration_count
        )
        for row in range(3):
            for column in range(4):
                poses[index, row, column] = pose[row, column]


@kernel_helper
def _sample_nearby_points(
    template: Template, scene: ObservedScene, pose: np.ndarray, max_distance: float, target_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return N x 3 usable camera-frame points within `max_distance` of the mesh, and their normals.

    They are sampled on a grid that puts about `target_count` of them on the mesh.
    """
    depth, usable, scan_normals = scene.depth, scene.usable, scene.normals
    fx, fy, cx, cy = scene.intrinsics[0], scene.intrinsics[1], scene.intrinsics[2], scene.intrinsics[3]
    sparse_points, mesh_points = template.sparse_points[:_BOUNDS_POINT_COUNT], template.points
    left = top = 1e9
    right = bottom = -1e9
    mean_depth = 0.0
    for point in range(len(sparse_points)):
        x, y, z = transform_vector(pose, sparse_points[point, 0], sparse_points[point, 1], sparse_points[point, 2], 1.0)
        z = max(z, MIN_DEPTH_RATIO * template.diameter)
        left, right = min(left, fx * (x - max_distance) / z + cx), max(right, fx * (x + max_distance) / z + cx)
        top, bottom = min(top, fy * (y - max_distance) / z + cy), max(bottom, fy * (y + max_distance) / z + cy)
        mean_depth += z / len(sparse_points)
    stride = max(int(fx / mean_depth * np.sqrt(template.area / target_count) + 0.5), 1)
    rows = range(max(int(top), 0), min(int(bottom), depth.shape[0]), stride)
    columns = range(max(int(left), 0), min(int(right), depth.shape[1]), stride)
    points, normals = np.empty((len(rows) * len(columns), 3)), np.empty((len(rows) * len(columns), 3))
    count = 0
    for row in rows:
        for column in columns:
            if not usable[row, column]:
                continue
            z = np.float64(depth[row, column])
            x, y = (column - cx) / fx * z, (row - cy) / fy * z
            u, v, w = rotate_to_mesh(pose, x - pose[0, 3], y - pose[1, 3], z - pose[2, 3])
            nearest = template.grid[locate_voxel(template, u, v, w)]
            u, v, w = u - mesh_points[nearest, 0], v - mesh_points[nearest, 1], w - mesh_points[nearest, 2]
            if u * u + v * v + w * w < max_distance**2:
                points[count, 0], points[count, 1], points[count, 2] = x, y, z
                for axis in range(3):
                    normals[count, axis] = scan_normals[row, column, axis]
                count += 1
    return points[:count], normals[:count]


@compiled
def run_icp(
    template: Template,
    initial_pose: np.ndarray,
    points: np.ndarray,
    normals: np.ndarray,
    initial_max_distance: float,
    final_max_distance: float,
    iteration_count: int,
) -> np.ndarray:
    """Return the 4 x 4 mesh-to-camera `initial_pose`, registered to N x 3 camera-frame `points` with unit `normals`.

    The maximum correspondence distance shrinks from `initial_max_distance` to `final_max_distance`, both in metres.
    """
    pose = initial_pose.copy()
    iteration = 0
    while iteration < iteration_count:
        progress = min(_ANNEALING_RATE * iteration / iteration_count, 1.0)
        max_distance = initial_max_distance * (final_max_distance / initial_max_distance) ** progress
        increment = solve_normal_equations(_build_normal_equations(template, pose, points, normals, max_distance))
        apply_increment(pose, increment, template.centre, template.diameter)
        squared_step = 0.0
        for index in range(6):
            squared_step += increment[index] * increment[index]
        is_converged = squared_step < (_CONVERGED_STEP_RATIO * max_distance) ** 2
        iteration += 1 if not is_converged else 3 if progress < 1 else iteration_count
    return pose


@kernel_helper
def _build_normal_equations(
    template: Template, pose: np.ndarray, points: np.ndarray, normals: np.ndarray, max_distance: float
) -> np.ndarray:
    """Return the 6 x 7 augmented normal equations of a pose increment in the mesh frame, with Tukey weights."""
    system = np.zeros((6, 7))
    voxel_size, centre, diameter = template.grid_cell, template.centre, template.diameter
    mesh_points, mesh_normals = template.points, template.normals
    for index in range(len(points)):
        x, y, z = rotate_to_mesh(
            pose, points[index, 0] - pose[0, 3], points[index, 1] - pose[1, 3], points[index, 2] - pose[2, 3]
        )
        nearest = template.grid[locate_voxel(template, x, y, z)]
        offset = x - mesh_points[nearest, 0], y - mesh_points[nearest, 1], z - mesh_points[nearest, 2]
        distance = np.sqrt(compute_dot_product(offset, offset))
        if distance > 2 * max_distance + voxel_size:
            continue
        normal = mesh_normals[nearest, 0], mesh_normals[nearest, 1], mesh_normals[nearest, 2]
        scan_normal = rotate_to_mesh(pose, normals[index, 0], normals[index, 1], normals[index, 2])
        normal_cosine, residual = compute_dot_product(normal, scan_normal), compute_dot_product(normal, offset)
        moment_arm = (x - centre[0]) / diameter, (y - centre[1]) / diameter, (z - centre[2]) / diameter
        if normal_cosine > _MIN_NORMAL_COSINE and abs(residual) < max_distance and distance < max_distance + voxel_size:
            accumulate_residual(system, moment_arm, normal, residual, (1 - (residual / max_distance) ** 2) ** 2)
        if voxel_size < distance < 2 * max_distance and normal_cosine > -_MIN_NORMAL_COSINE:
            direction = offset[0] / distance, offset[1] / distance, offset[2] / distance
            accumulate_residual(system, moment_arm, direction, distance - voxel_size, _POINT_TO_POINT_WEIGHT)
    return system


@kernel_helper
def accumulate_residual(
    system: np.ndarray, moment_arm: Vector, direction: Vector, residual: float, weight: float
) -> None:
    """Add to `system` a `residual` in metres along the unit `direction`, at `moment_arm` diameters from the centre."""
    u, v, w = moment_arm
    x, y, z = direction
    augmented_jacobian = (v * z - w * y, w * x - u * z, u * y - v * x, x, y, z, residual)
    for row in range(6):
        for column in range(7):  # constant bounds let the compiler unroll both loops
            if column >= row:
                system[row, column] += weight * augmented_jacobian[row] * augmented_jacobian[column]


@kernel_helper
def solve_normal_equations(system: np.ndarray) -> np.ndarray:
    """Solve the 6 x 7 `system`, given by its upper triangle, in place. Damping suppresses unconstrained directions."""
    damping = _DAMPING * (system[3, 3] + system[4, 4] + system[5, 5]) + 1e-9
    for row in range(6):
        for column in range(row):
            system[row, column] = system[column, row]
        system[row, row] += damping * (_ROTATION_DAMPING_FACTOR if row < 3 else 1)
    for pivot in range(6):
        for row in range(6):
            factor = system[row, pivot] / system[pivot, pivot] * (row != pivot)
            for column in range(7):
                system[row, column] -= factor * system[pivot, column]
    increment = np.empty(6)
    for row in range(6):
        increment[row] = system[row, 6] / system[row, row]
    return increment


@kernel_helper
def apply_increment(pose: np.ndarray, increment: np.ndarray, centre: np.ndarray, diameter: float) -> None:
    """Update `pose` in place: rotate by `increment[:3] / diameter` about `centre`, and translate by `increment[3:]`.

    Both are in the mesh frame. The rotation uses the Cayley transform.
    """
    x, y, z = increment[0] / diameter / 2, increment[1] / diameter / 2, increment[2] / diameter / 2
    scale = 2 / (1 + x * x + y * y + z * z)
    for row in range(3):
        a, b, c = pose[row, 0], pose[row, 1], pose[row, 2]
        pose[row, 3] += a * (centre[0] + increment[3]) + b * (centre[1] + increment[4]) + c * (centre[2] + increment[5])
        pose[row, 0] += scale * (-a * (y * y + z * z) + b * (x * y + z) + c * (x * z - y))
        pose[row, 1] += scale * (a * (x * y - z) - b * (x * x + z * z) + c * (y * z + x))
        pose[row, 2] += scale * (a * (x * z + y) + b * (y * z - x) - c * (x * x + y * y))
        pose[row, 3] -= pose[row, 0] * centre[0] + pose[row, 1] * centre[1] + pose[row, 2] * centre[2]
