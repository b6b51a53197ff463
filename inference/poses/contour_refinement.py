"""Refine poses against the image's contours and the depth together, by Gauss-Newton iterations.

Contour correspondences come from a search along each projected normal, as in RAPiD (Harris and Stennett, 1990).
"""

import numpy as np

from scanmend.inference.geometry.kernels import compiled
from scanmend.inference.poses.foreground import ForegroundMaps
from scanmend.inference.poses.icp import accumulate_residual, apply_increment, solve_normal_equations
from scanmend.inference.poses.inlining import kernel_helper
from scanmend.inference.poses.occupancy import Occupancy
from scanmend.inference.poses.projection import (
    compute_inlier_threshold,
    locate_pixel,
    project_contour,
    rotate_to_mesh,
    transform_vector,
)
from scanmend.inference.poses.scene import ObservedScene
from scanmend.inference.poses.template import Template

_SEARCH_STEPS = 4
"""Samples on each side of a contour point."""
_MIN_SEARCH_RADIUS = 2.5
_DEPTH_WEIGHT = 0.35
_SUPPORT_WEIGHT = 0.08
_MIN_VIEW_COSINE = 0.3
_DAMPING = 1.5e-3
_SURFACE_POINT_COUNT = 240
# Agreement of a surface point with the depth, in the coarse score.
_HOLE_AGREEMENT = 0.65
_OCCLUDED_AGREEMENT = 0.35
_MAX_NEIGHBOUR_SUPPORT = 0.4


@compiled
def refine_against_contours(
    template: Template,
    scene: ObservedScene,
    maps: ForegroundMaps,
    occupancy: Occupancy,
    poses: np.ndarray,
    search_ratio: float,
    iteration_count: int,
    point_stride: int,
) -> np.ndarray:
    """Refine P x 4 x 4 mesh-to-camera `poses` in place, and return their P coarse scores from 0 to 1.

    The search radius shrinks from `search_ratio` diameters. Every `point_stride`-th point of the mesh is used.
    """
    scores = np.zeros(len(poses))
    system = np.empty((6, 7))
    projected = np.empty((template.contours.shape[1], 5))
    threshold = compute_inlier_threshold(template.diameter, scene.noise)
    for index in range(len(poses)):
        pose = poses[index]
        # The last pass only scores.
        for iteration in range(iteration_count + 1):
            for row in range(6):
                for column in range(7):
                    system[row, column] = 0
            annealing = max(1 - 1.3 * iteration / max(iteration_count, 1), 0.0) * (iteration < iteration_count)
            search_radius = search_ratio * template.diameter * annealing
            view = project_contour(template, pose, scene.intrinsics, projected)
            if view < 0:
                break
            contour_score = _add_contour_residuals(
                system, template, view, projected, pose, scene, maps, occupancy, search_radius, point_stride
            )
            surface_score = _add_depth_residuals(
                system, template, pose, scene, maps, occupancy, threshold + search_radius, point_stride
            )
            if iteration == iteration_count:
                scores[index] = contour_score * surface_score * template.silhouette_areas[view] ** 0.25
                break
            damping = _DAMPING * (system[3, 3] + system[4, 4] + system[5, 5])
            for row in range(6):
                system[row, row] += damping * (0.5 if row < 3 else 1)
            apply_increment(pose, solve_normal_equations(system), template.centre, template.diameter)
    return scores


@kernel_helper
def _add_contour_residuals(
    system: np.ndarray,
    template: Template,
    view: int,
    projected: np.ndarray,
    pose: np.ndarray,
    scene: ObservedScene,
    maps: ForegroundMaps,
    occupancy: Occupancy,
    search_radius: float,
    point_stride: int,
) -> float:
    """Add the residuals of the `projected` contour of `view` to `system`, and return its mean support from 0 to 1."""
    field, probability, depth, contour = maps.contour_field, maps.probability, scene.depth, template.contours[view]
    ids, ignored_id = occupancy.ids, occupancy.ignored_id
    height, width = depth.shape
    fx, fy, cx, cy = scene.intrinsics[0], scene.intrinsics[1], scene.intrinsics[2], scene.intrinsics[3]
    occlusion_margin = 4 * scene.noise + 1.5 * template.area / template.diameter
    support_sum = weight_sum = 0.0
    for point in range(0, len(projected), point_stride):
        x, y, z = projected[point, 0], projected[point, 1], projected[point, 2]
        normal_x, normal_y, weight = projected[point, 3], projected[point, 4], contour[point, 6]
        weight_sum += weight
        row, column = locate_pixel(x - 2 * normal_x, y - 2 * normal_y, height, width)
        if not (0 <= x < width and 0 <= y < height) or 0 < depth[row, column] < z - occlusion_margin:
            support_sum += 0.1 * weight
            continue
        inner_probability = probability[row, column]
        radius = max(search_radius * fx / z, _MIN_SEARCH_RADIUS)
        double_cosine, double_sine = normal_x * normal_x - normal_y * normal_y, 2 * normal_x * normal_y
        total = first_moment = second_moment = peak = 0.0
        for step in range(-_SEARCH_STEPS, _SEARCH_STEPS + 1):
            shift = radius * step / _SEARCH_STEPS
            row, column = locate_pixel(x + shift * normal_x, y + shift * normal_y, height, width)
            edge = max(field[row, column, 0] * double_cosine + field[row, column, 1] * double_sine, 0.0)
            gradient = field[row, column, 2] * normal_x + field[row, column, 3] * normal_y
            support = max(edge * edge + gradient * abs(gradient), 0.0) * (0.5 - 0.3 * (step / _SEARCH_STEPS) ** 2)
            offset = (column - x) * normal_x + (row - y) * normal_y
            likelihood = support * support * support
            total += likelihood
            first_moment += likelihood * offset
            second_moment += likelihood * offset * offset
            peak = max(peak, support)
        row, column = locate_pixel(x + 2 * normal_x, y + 2 * normal_y, height, width)
        # Where two parts touch, the foreground has no boundary.
        contact_support = _MAX_NEIGHBOUR_SUPPORT * (0 < ids[row, column] != ignored_id)
        support_sum += weight * max(peak, 0.5 * (peak + contact_support)) * (0.4 + 0.6 * inner_probability)
        if total < 1e-6:
            continue
        offset = first_moment / total
        variance = second_moment / total - offset * offset
        # The residual is the distance from the plane through the camera centre and the image's contour.
        normal_z = -(normal_x * (x - cx) / fx + normal_y * (y - cy) / fy)
        accumulate_residual(
            system,
            (np.float64(contour[point, 0]), np.float64(contour[point, 1]), np.float64(contour[point, 2])),
            rotate_to_mesh(pose, normal_x, normal_y, normal_z),
            offset * z / fx,
            len(projected) * weight * peak / (1 + (6 * variance + 2 * offset * offset) / radius**2),
        )
    return support_sum / weight_sum


@kernel_helper
def _add_depth_residuals(
    system: np.ndarray,
    template: Template,
    pose: np.ndarray,
    scene: ObservedScene,
    maps: ForegroundMaps,
    occupancy: Occupancy,
    residual_scale: float,
    point_stride: int,
) -> float:
    """Add projective point-to-plane residuals to `system`, and return the surface's agreement from 0 to 1."""
    points, normals, centre, diameter = (
        template.sparse_points,
        template.sparse_normals,
        template.centre,
        template.diameter,
    )
    depth, probability, support_depth = scene.depth, maps.probability, maps.support_depth
    ids, ignored_id = occupancy.ids, occupancy.ignored_id
    height, width = depth.shape
    fx, fy, cx, cy = scene.intrinsics[0], scene.intrinsics[1], scene.intrinsics[2], scene.intrinsics[3]
    thickness = template.area / diameter
    depth_weight = _DEPTH_WEIGHT * min(1.5 * pose[2, 3] / fx / compute_inlier_threshold(diameter, scene.noise), 1.0)
    agreement_sum = probability_sum = occupied_sum = 0.0
    weight_sum = 1e-6
    for point in range(min(len(points), _SURFACE_POINT_COUNT) // point_stride):
        x, y, z = transform_vector(pose, points[point, 0], points[point, 1], points[point, 2], 1.0)
        if z <= 0:
            continue
        mesh_normal = normals[point, 0], normals[point, 1], normals[point, 2]
        normal_x, normal_y, normal_z = transform_vector(pose, mesh_normal[0], mesh_normal[1], mesh_normal[2], 0.0)
        view_cosine = -(normal_x * x + normal_y * y + normal_z * z) / z
        row, column = locate_pixel(fx * x / z + cx, fy * y / z + cy, height, width)
        moment_arm = (
            (points[point, 0] - centre[0]) / diameter,
            (points[point, 1] - centre[1]) / diameter,
            (points[point, 2] - centre[2]) / diameter,
        )
        penetration = z - support_depth[row, column]
        if 0 < penetration < diameter:
            weight = _SUPPORT_WEIGHT / (1 + (penetration / (thickness + residual_scale)) ** 2)
            accumulate_residual(system, moment_arm, rotate_to_mesh(pose, x / z, y / z, 1.0), -penetration, weight)
        if view_cosine < _MIN_VIEW_COSINE:
            continue
        weight_sum += view_cosine
        probability_sum += view_cosine * probability[row, column]
        occupied_sum += view_cosine * (0 < ids[row, column] != ignored_id)
        if depth[row, column] == 0:
            agreement_sum += view_cosine * _HOLE_AGREEMENT
            continue
        residual = (z - depth[row, column]) * view_cosine
        agreement = 1 / (1 + (residual / (1.5 * residual_scale + 0.25 * thickness)) ** 2)
        agreement_sum += view_cosine * max(agreement, _OCCLUDED_AGREEMENT * (residual > 0))
        weight = depth_weight / (1 + 0.5 * (residual / residual_scale) ** 2) ** 2
        accumulate_residual(system, moment_arm, mesh_normal, residual, weight)
    return (
        agreement_sum * (0.1 * weight_sum + probability_sum) * (weight_sum - 0.7 * occupied_sum) / weight_sum**3 / 1.1
    )
