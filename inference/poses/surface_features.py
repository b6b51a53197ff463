"""The features of a pose's surface: its agreement with the points and the image, and its support."""

import numpy as np

from scanmend.inference.poses import feature_indices as ix
from scanmend.inference.poses.foreground import ForegroundMaps
from scanmend.inference.poses.inlining import kernel_helper
from scanmend.inference.poses.occupancy import Occupancy
from scanmend.inference.poses.projection import (
    MIN_DEPTH_RATIO,
    compute_inlier_threshold,
    locate_pixel,
    saturate,
    transform_vector,
)
from scanmend.inference.poses.scene import ObservedScene
from scanmend.inference.poses.template import Template

# Residuals are in inlier thresholds, and positive where the scan is behind the mesh.
_MAX_INLIER_RESIDUAL = 1.5
_MIN_OCCLUDER_RESIDUAL = 3
_MIN_RESIDUAL_COSINE = 0.4
_CREASE_COSINE = 0.75
_NORMAL_BINS = 5


@kernel_helper
def measure_surface(
    template: Template,
    scene: ObservedScene,
    maps: ForegroundMaps,
    occupancy: Occupancy,
    inverse_depth: np.ndarray,
    normals: np.ndarray,
    top: int,
    left: int,
    stride: int,
    features: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Fill the `features` of a rendering's interior, and return its visible pixels and their depths."""
    depth, image, edges = scene.depth, scene.image, scene.edges
    scan_normals, segments, usable = scene.normals, scene.segments, scene.usable
    probability, support_depth, ids, neighbour_depth = (
        maps.probability,
        maps.support_depth,
        occupancy.ids,
        occupancy.depth,
    )
    threshold = compute_inlier_threshold(template.diameter, scene.noise)
    thickness = template.area / template.diameter
    pixels, depths = np.empty(inverse_depth.size, np.int64), np.empty(inverse_depth.size, np.float32)
    inliers_per_segment = np.zeros(len(scene.segment_sizes))
    shading_counts, shading_sums = np.zeros(_NORMAL_BINS**2), np.zeros(_NORMAL_BINS**2)
    moments = np.zeros((5, 5))
    lightness_sum = squared_lightness_sum = edge_sum = crease_count = 0.0
    sample_count = point_count = visible_count = 0
    for row in range(1, inverse_depth.shape[0] - 1):
        for column in range(1, inverse_depth.shape[1] - 1):
            if inverse_depth[row, column] == 0:
                continue
            y, x, z = top + row * stride, left + column * stride, 1 / np.float64(inverse_depth[row, column])
            sample_count += 1
            if not (0 <= y < depth.shape[0] and 0 <= x < depth.shape[1]):
                features[ix.OUTSIDE] += 1
                continue
            if 0 < ids[y, x] != occupancy.ignored_id:
                if neighbour_depth[y, x] < z - 2 * threshold:
                    features[ix.NEIGHBOUR_OCCLUDED] += 1
                    continue
                features[ix.NEIGHBOUR_SHARED] += 1
            normal_x, normal_y, normal_z = normals[row, column, 0], normals[row, column, 1], normals[row, column, 2]
            # An edge is expected where the rendering has a crease or a step towards the next row or column.
            is_crease = False
            for axis in range(2):
                v, u = row + axis, column + 1 - axis
                cosine = normal_x * normals[v, u, 0] + normal_y * normals[v, u, 1] + normal_z * normals[v, u, 2]
                is_step = abs(inverse_depth[v, u] * z - 1) * scene.intrinsics[0] > 5 * stride
                is_crease |= inverse_depth[v, u] > 0 and (cosine < _CREASE_COSINE or is_step)
            if depth[y, x] > 0:
                point_count += 1
                residual = (depth[y, x] - z) * max(-normal_z, _MIN_RESIDUAL_COSINE) / threshold
                features[ix.THROUGH] += saturate((depth[y, x] - z - threshold) / thickness)
                if -_MIN_OCCLUDER_RESIDUAL < residual < 8:
                    terms = 1.0, float(row), float(column), z / threshold, depth[y, x] / threshold
                    for first in range(5):
                        for second in range(5):
                            moments[first, second] += terms[first] * terms[second]
                if residual > _MAX_INLIER_RESIDUAL:
                    features[ix.NEAR_FREE if residual < 3 else ix.FREE if residual < 8 else ix.FAR_FREE] += 1
                elif residual > -_MAX_INLIER_RESIDUAL:
                    cosine = (
                        normal_x * scan_normals[y, x, 0]
                        + normal_y * scan_normals[y, x, 1]
                        + normal_z * scan_normals[y, x, 2]
                    )
                    fit = 1 - (residual / _MAX_INLIER_RESIDUAL) ** 2
                    features[ix.INLIER] += 1
                    features[ix.FIT] += fit * fit
                    features[ix.CREASE_FIT] += fit * fit * is_crease
                    features[ix.TIGHT_FIT] += 1 / (1 + 16 * residual * residual)
                    features[ix.NORMAL_FIT] += cosine**8
                    features[ix.UNUSABLE_INLIER] += not usable[y, x]
                    inliers_per_segment[segments[y, x]] += 1
                elif residual > -_MIN_OCCLUDER_RESIDUAL:
                    features[ix.NEAR_OCCLUDED] += 1
                else:
                    features[ix.OCCLUDED if residual > -8 else ix.FAR_OCCLUDED] += 1
                    features[ix.BACKGROUND_OCCLUDED] += not usable[y, x]
                    continue
                features[ix.MEASURED_RELIEF] += saturate((support_depth[y, x] - depth[y, x]) / (thickness + threshold))
                features[ix.EXPECTED_RELIEF] += saturate((support_depth[y, x] - z) / (thickness + threshold))
            pixels[visible_count], depths[visible_count] = y * depth.shape[1] + x, z
            visible_count += 1
            features[ix.FOREGROUND] += probability[y, x]
            features[ix.BACKGROUND] += probability[y, x] < 0.25
            if not len(image):
                continue
            shading_bin = int((normal_x + 1) * 0.499 * _NORMAL_BINS) * _NORMAL_BINS + int(
                (normal_y + 1) * 0.499 * _NORMAL_BINS
            )
            shading_counts[shading_bin] += 1
            shading_sums[shading_bin] += image[y, x, 0]
            lightness_sum += image[y, x, 0]
            squared_lightness_sum += image[y, x, 0] ** 2
            v, u = locate_pixel(x + stride // 2 + 0.0, y + stride // 2 + 0.0, depth.shape[0], depth.shape[1])
            strength = np.sqrt(edges[v, u, 0] ** 2 + edges[v, u, 1] ** 2)
            edge_sum += strength
            crease_count += is_crease
            features[ix.CREASE_CONTRAST] += strength * is_crease

    count = max(visible_count, 1)
    _measure_shape_agreement(moments, features)
    features[ix.CREASE_FIT] = np.tanh(features[ix.CREASE_FIT] / np.sqrt(sample_count + 100) / 3)
    features[ix.INNER_EDGES] = edge_sum / count
    features[ix.POINT_AREA] = point_count
    features[ix.CREASE_CONTRAST] -= crease_count * edge_sum / count
    features[ix.CREASE_CONTRAST] /= crease_count + 0.02 * count
    # Equal normals have equal shading on a part of one material, whether it is matt or shiny.
    squared_mean = (lightness_sum / count) ** 2
    for shading_bin in range(len(shading_sums)):
        features[ix.SHADING_CONSISTENCY] += shading_sums[shading_bin] ** 2 / max(shading_counts[shading_bin], 1) / count
    features[ix.SHADING_CONSISTENCY] -= squared_mean
    features[ix.SHADING_CONSISTENCY] /= squared_lightness_sum / count - squared_mean + 25
    for segment in range(1, len(inliers_per_segment)):
        fraction = inliers_per_segment[segment] / max(features[ix.INLIER], 1)
        features[ix.MASK_COVERAGE] += fraction * min(
            inliers_per_segment[segment] * stride**2 / max(scene.segment_sizes[segment], 1), 1.0
        )
    features[ix.VISIBLE], features[ix.INLIER_AREA] = visible_count, features[ix.INLIER]
    for index in range(ix.EXPECTED_RELIEF + 1):
        if index <= ix.OUTSIDE:
            features[index] /= max(sample_count, 1)
        else:
            features[index] /= point_count + 0.03 * sample_count + 1 if index <= ix.FAR_OCCLUDED else count
    return pixels[:visible_count], depths[:visible_count]


@kernel_helper
def _measure_shape_agreement(moments: np.ndarray, features: np.ndarray) -> None:
    """Fill the `features` that compare the rendered and the measured depth, each without its best plane.

    `moments` are the 5 x 5 sums of products of 1, the row, the column and those two depths, in inlier thresholds.
    """
    count = moments[0, 0] + 10
    for pivot in range(3):
        for row in range(pivot + 1, 5):
            factor = moments[row, pivot] / (moments[pivot, pivot] + 1e-9)
            for column in range(5):
                moments[row, column] -= factor * moments[pivot, column]
    rendered_variance, measured_variance = max(moments[3, 3] / count, 0.0), max(moments[4, 4] / count, 0.0)
    features[ix.LOG_SHAPE_DEPTH] = np.log(min(rendered_variance + 0.05, 50.0)) / 2
    correlation = 2 * moments[3, 4] / count / (rendered_variance + measured_variance + 0.1)
    # Most wrong poses correlate too, so the scale is stretched near 1.
    features[ix.SHAPE_CORRELATION] = -np.log(1.03 - saturate(correlation))


@kernel_helper
def measure_support(
    template: Template, scene: ObservedScene, support_depth: np.ndarray, pose: np.ndarray, features: np.ndarray
) -> None:
    """Fill the `features` that tell whether the mesh rests on, floats above or sinks into the support and the floor."""
    points, intrinsics, floor = template.sparse_points, scene.intrinsics, scene.floor
    threshold = compute_inlier_threshold(template.diameter, scene.noise)
    min_gap = min_height = template.diameter
    for point in range(len(points)):
        x, y, z = transform_vector(pose, points[point, 0], points[point, 1], points[point, 2], 1.0)
        min_height = min(min_height, floor[0] * x + floor[1] * y + floor[2] * z + floor[3])
        z = max(z, MIN_DEPTH_RATIO * template.diameter)
        column, row = intrinsics[0] * x / z + intrinsics[2], intrinsics[1] * y / z + intrinsics[3]
        support = support_depth[locate_pixel(column, row, support_depth.shape[0], support_depth.shape[1])]
        if support > 0:
            min_gap = min(min_gap, support - z)
            features[ix.SUPPORT_PENETRATION] += (z > support + 2 * threshold) / len(points)
    features[ix.SUPPORT_GAP] = np.tanh(4 * min_gap / template.diameter)
    features[ix.FLOOR_PENETRATION] = np.tanh(8 * max(-min_height - 2 * threshold, 0.0) / template.diameter)
