"""Measure whether the object under a pose continues beyond the ends of the mesh, as a longer rod does."""

import numpy as np

from scanmend.inference.poses import feature_indices as ix
from scanmend.inference.poses.inlining import kernel_helper
from scanmend.inference.poses.occupancy import Occupancy
from scanmend.inference.poses.projection import locate_pixel, saturate
from scanmend.inference.poses.scene import ObservedScene

# Cross-sections are sampled at multiples of this fraction of the silhouette's length, counted from its end.
_SECTION_SPACING = 0.025
_FIRST_INNER_SECTION, _LAST_INNER_SECTION = -11, -5
"""These give the reference profile. They are clear of a head or a chamfer."""
_FIRST_END_SECTION, _FIRST_OUTER_SECTION, _LAST_OUTER_SECTION = -2, 2, 7
_PROFILE_SIZE = 9
"""Samples across a section. The first and the last are beside the silhouette."""
_MIN_COLOUR_VARIANCE = 60


@kernel_helper
def measure_ends(
    scene: ObservedScene,
    probability: np.ndarray,
    occupancy: Occupancy,
    projected: np.ndarray,
    threshold: float,
    features: np.ndarray,
) -> None:
    """Fill the `features` of both ends of each principal axis of the `projected` contour.

    `probability` is the foreground map, and `threshold` is the inlier threshold in metres.
    """
    mean_x = mean_y = double_cosine = double_sine = 0.0
    for point in range(len(projected)):
        mean_x += projected[point, 0] / len(projected)
        mean_y += projected[point, 1] / len(projected)
    for point in range(len(projected)):
        x, y = projected[point, 0] - mean_x, projected[point, 1] - mean_y
        double_cosine += x * x - y * y
        double_sine += 2 * x * y
    profile = np.empty((_PROFILE_SIZE, 3))
    for direction in range(4):
        angle = (np.arctan2(double_sine, double_cosine) + direction * np.pi) / 2
        values = _measure_end(scene, probability, occupancy, projected, threshold, angle, profile)
        for index in range(ix.FEATURES_PER_AXIS):
            position = ix.FIRST_END_FEATURE + direction % 2 * ix.FEATURES_PER_AXIS + index
            features[position] = max(features[position], values[index])


@kernel_helper
def _measure_end(
    scene: ObservedScene,
    probability: np.ndarray,
    occupancy: Occupancy,
    projected: np.ndarray,
    threshold: float,
    angle: float,
    profile: np.ndarray,
) -> tuple[float, float, float, float, float, float]:
    """Return the `FEATURES_PER_AXIS` values of the end towards `angle` in the image. `profile` is a scratch buffer."""
    depth, image, ids = scene.depth, scene.image, occupancy.ids
    height, width = depth.shape
    axis_x, axis_y = np.cos(angle), np.sin(angle)
    start, end, slope = _fit_axis(projected, axis_x, axis_y)
    spacing = _SECTION_SPACING * (end - start)
    low, high, contour_depth = 1e9, -1e9, 1e9
    for point in range(len(projected)):
        distance = projected[point, 0] * axis_x + projected[point, 1] * axis_y - end
        if _FIRST_INNER_SECTION - 1 < distance / spacing < _LAST_INNER_SECTION + 1:
            lateral = projected[point, 1] * axis_x - projected[point, 0] * axis_y
            low, high = min(low, lateral), max(high, lateral)
            contour_depth = min(contour_depth, projected[point, 2] - slope * distance)
    if high < low:
        return 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
    radius = (high - low) / 2
    metric_radius = radius * contour_depth / scene.intrinsics[0]
    channel_count = 3 if len(image) else 0
    inner_count = _LAST_INNER_SECTION - _FIRST_INNER_SECTION + 1
    outer_count = _LAST_OUTER_SECTION - _FIRST_OUTER_SECTION + 1
    core_count = _PROFILE_SIZE - 2
    for sample in range(_PROFILE_SIZE):
        profile[sample, 0] = profile[sample, 1] = profile[sample, 2] = 0
    depth_sum = point_count = hidden = contrast = 0.0
    image_match = depth_match = ridge = joint_match = 0.0
    min_image_match = 1.0
    for section in range(_FIRST_INNER_SECTION, _LAST_OUTER_SECTION + 1):
        is_inner = section <= _LAST_INNER_SECTION
        if not is_inner and section < _FIRST_END_SECTION:
            continue
        difference = section_depth_match = section_ridge = unexplained = 0.0
        for sample in range(_PROFILE_SIZE):
            step = sample - _PROFILE_SIZE // 2
            is_core = 0 < sample < _PROFILE_SIZE - 1
            lateral = (low + high) / 2 + step / 4 * (radius if is_core else radius + min(2 + 0.2 * radius, 6.0))
            position = end + section * spacing
            x, y = position * axis_x - lateral * axis_y, position * axis_y + lateral * axis_x
            row, column = locate_pixel(x, y, height, width)
            for channel in range(channel_count):
                if is_inner:
                    profile[sample, channel] += image[row, column, channel] / inner_count
                else:
                    difference += (image[row, column, channel] - profile[sample, channel]) ** 2
            section_ridge += probability[row, column] / (core_count if is_core else -2)
            if not is_core:
                continue
            is_in_view = 0 <= x < width and 0 <= y < height
            is_explained = not is_in_view or 0 < ids[row, column] != occupancy.ignored_id
            levelled_depth = depth[row, column] - slope * section * spacing
            if is_inner:
                is_occluded = depth[row, column] > 0 and (
                    levelled_depth < contour_depth - 1.5 * metric_radius - 3 * threshold
                )
                hidden += (is_explained or is_occluded) / (inner_count * core_count)
                depth_sum += levelled_depth * (depth[row, column] > 0)
                point_count += depth[row, column] > 0
            elif not is_explained:
                unexplained += 1 / core_count
                if depth[row, column] == 0:
                    section_depth_match += (1 - point_count / (inner_count * core_count)) / core_count
                elif point_count:
                    residual = abs(levelled_depth - depth_sum / point_count) / (threshold + 0.3 * metric_radius)
                    section_depth_match += saturate(2 - 1.3 * residual) / core_count
        if section == _LAST_INNER_SECTION:
            contrast = _measure_contrast(profile)
        if is_inner:
            continue
        section_image_match = saturate(1 - difference / contrast) * unexplained * (channel_count > 0)
        min_image_match = min(min_image_match, section_image_match)
        if section >= _FIRST_OUTER_SECTION:
            image_match += section_image_match
            depth_match += section_depth_match
            ridge += saturate(section_ridge) * unexplained
            joint_match += section_image_match * section_depth_match
    scale = (1 - hidden) / outer_count
    return (
        image_match * scale,
        min_image_match * (1 - hidden),
        ridge * scale,
        joint_match * scale,
        depth_match * scale,
        hidden,
    )


@kernel_helper
def _fit_axis(projected: np.ndarray, axis_x: float, axis_y: float) -> tuple[float, float, float]:
    """Return the extremes of the `projected` contour along a unit vector, and its depth's slope in metres per pixel."""
    start, end = 1e9, -1e9
    position_sum = depth_sum = product_sum = square_sum = 0.0
    for point in range(len(projected)):
        position = projected[point, 0] * axis_x + projected[point, 1] * axis_y
        start, end = min(start, position), max(end, position)
        position_sum += position
        depth_sum += projected[point, 2]
        product_sum += position * projected[point, 2]
        square_sum += position * position
    variance = square_sum - position_sum * position_sum / len(projected)
    return start, end + 1e-6, (product_sum - position_sum * depth_sum / len(projected)) / (variance + 1e-3)


@kernel_helper
def _measure_contrast(profile: np.ndarray) -> float:
    """Return the sum of the squared deviations of N x 3 colours from their mean, plus an allowance for noise."""
    contrast = float(len(profile) * _MIN_COLOUR_VARIANCE)
    for channel in range(3):
        total = 0.0
        for sample in range(len(profile)):
            total += profile[sample, channel]
            contrast += profile[sample, channel] * profile[sample, channel]
        contrast -= total * total / len(profile)
    return contrast
