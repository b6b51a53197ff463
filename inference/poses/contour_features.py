"""The features of a pose's contour: the edges, steps and neighbours along it."""

import numpy as np

from scanmend.inference.poses import feature_indices as ix
from scanmend.inference.poses.foreground import ForegroundMaps
from scanmend.inference.poses.inlining import kernel_helper
from scanmend.inference.poses.occupancy import Occupancy
from scanmend.inference.poses.projection import (
    compute_inlier_threshold,
    locate_pixel,
    saturate,
)
from scanmend.inference.poses.scene import ObservedScene
from scanmend.inference.poses.template import Template

_SECTOR_COUNT = 12
"""Groups of contour points by the direction of their normals. One that fails reveals a rod that is too long."""
_ARC_COUNT = 24
"""Groups of consecutive contour points. One that fails reveals a missing head."""
_HALF_COLOUR_DISTANCE = 25


@kernel_helper
def measure_contour(
    template: Template,
    scene: ObservedScene,
    maps: ForegroundMaps,
    occupancy: Occupancy,
    view: int,
    projected: np.ndarray,
    inverse_depth: np.ndarray,
    top: int,
    left: int,
    stride: int,
    features: np.ndarray,
) -> None:
    """Fill the `features` of the unoccluded points of the `projected` contour of `view`."""
    depth, image, edges, contour = scene.depth, scene.image, scene.edges, template.contours[view]
    probability, ids, neighbour_depth = maps.probability, occupancy.ids, occupancy.depth
    height, width = depth.shape
    threshold = compute_inlier_threshold(template.diameter, scene.noise)
    thickness = template.area / template.diameter
    offset = min(max(0.2 * thickness * scene.intrinsics[0] / projected[0, 2], 1.7), 4.0)
    cues = np.zeros(ix.CUE_COUNT)
    # The groups are the sectors, the arcs, all points unweighted, and all points weighted.
    weight_sums = np.zeros(_SECTOR_COUNT + _ARC_COUNT + 2)
    sums = np.zeros((len(weight_sums), ix.CUE_COUNT))
    for point in range(len(projected)):
        x, y, z, normal_x, normal_y = (
            projected[point, 0],
            projected[point, 1],
            projected[point, 2],
            projected[point, 3],
            projected[point, 4],
        )
        inner = locate_pixel(x - offset * normal_x, y - offset * normal_y, height, width)
        outer = locate_pixel(x + offset * normal_x, y + offset * normal_y, height, width)
        far = locate_pixel(x + 2.5 * offset * normal_x, y + 2.5 * offset * normal_y, height, width)
        sample = locate_pixel(
            (inner[1] - left) / stride, (inner[0] - top) / stride, inverse_depth.shape[0], inverse_depth.shape[1]
        )
        inner_z = min(1 / np.float64(inverse_depth[sample]), z) if inverse_depth[sample] > 0 else z
        if (
            not (0 <= x < width and 0 <= y < height)
            or 0 < depth[inner] < inner_z - 4 * threshold - 0.3 * thickness
            or (0 < ids[inner] != occupancy.ignored_id and neighbour_depth[inner] < inner_z - 2 * threshold)
        ):
            continue
        cues[ix.EDGE] = 0
        for step in range(-1, 2):
            shift = 0.55 * offset * step
            row, column = locate_pixel(x + shift * normal_x, y + shift * normal_y, height, width)
            edge = edges[row, column, 0] * (normal_x**2 - normal_y**2) + edges[row, column, 1] * 2 * normal_x * normal_y
            cues[ix.EDGE] = max(cues[ix.EDGE], edge)
            if step == 0:
                cues[ix.CENTRED_EDGE] = max(edge, 0.0) ** 2
        squared_distance = 0.0
        for channel in range(3 if len(image) else 0):
            squared_distance += (image[inner[0], inner[1], channel] - image[outer[0], outer[1], channel]) ** 2
        cues[ix.COLOUR_STEP] = squared_distance / (squared_distance + _HALF_COLOUR_DISTANCE**2)
        cues[ix.OUTER_NEIGHBOUR] = 0 < ids[outer] != occupancy.ignored_id or 0 < ids[far] != occupancy.ignored_id
        cues[ix.INNER_FOREGROUND] = probability[inner]
        cues[ix.OUTER_FOREGROUND] = probability[outer] * (1 - cues[ix.OUTER_NEIGHBOUR])
        cues[ix.FOREGROUND_STEP] = max(probability[inner] - probability[outer], 0)
        cues[ix.DEPTH_STEP] = saturate((depth[outer] - inner_z) / threshold / 2 - 0.5)
        cues[ix.FAR_DEPTH_STEP] = saturate((depth[far] - inner_z) / threshold / 2 - 0.5)
        cues[ix.DEPTH_CONTINUATION] = saturate(2 - abs(depth[far] - inner_z) / threshold)
        cues[ix.INNER_FREE] = saturate((depth[inner] - z) / threshold / 2 - 0.5)
        cues[ix.HOLE_BOUNDARY] = (depth[inner] == 0) != (depth[outer] == 0)
        cues[ix.ANY_BOUNDARY] = max(
            cues[ix.EDGE] ** 2, cues[ix.FOREGROUND_STEP], cues[ix.DEPTH_STEP] * (1 - cues[ix.INNER_FREE])
        )
        # A surface that goes on in the same colour, without a step, belongs to a larger object.
        if depth[inner] > 0 and depth[outer] > 0 and depth[far] > 0:
            smoothness = saturate(
                1.5 - abs(depth[far] - depth[inner]) / (2 * offset * z / scene.intrinsics[0] + threshold)
            )
        else:
            smoothness = 0.7 if depth[inner] == depth[far] == 0 else 0.3
        cues[ix.CONTINUATION] = smoothness * (1 - cues[ix.COLOUR_STEP]) * (1 - cues[ix.OUTER_NEIGHBOUR])
        cues[ix.WITHIN_HOLE] = depth[inner] == 0 and depth[outer] == 0
        cues[ix.SAME_SEGMENT] = 0 < scene.segments[inner] == scene.segments[far] and not cues[ix.OUTER_NEIGHBOUR]
        cues[ix.COPLANAR] = _measure_coplanarity(scene, inner, far, threshold) * (1 - cues[ix.OUTER_NEIGHBOUR])
        sector = (np.arctan2(normal_y, normal_x) / (2 * np.pi) + 1) * _SECTOR_COUNT
        arc = (point / len(projected) + 1) * _ARC_COUNT
        for term in range(8):
            if term < 6:  # each point counts towards the three nearest sectors, and the three nearest arcs
                position, first_group, count = (
                    (sector, 0, _SECTOR_COUNT) if term < 3 else (arc, _SECTOR_COUNT, _ARC_COUNT)
                )
                nearest = int(position + 0.5) + term % 3 - 1
                group, weight = first_group + nearest % count, 1 - abs(position - nearest) / 1.5
            else:
                group, weight = term - 8, 1.0 if term == 6 else len(projected) * contour[point, 6]
            weight_sums[group] += weight
            for cue in range(ix.CUE_COUNT):
                sums[group, cue] += weight * cues[cue]

    features[ix.VISIBLE_CONTOUR] = weight_sums[-1] / len(projected)
    for cue in range(ix.CUE_COUNT):
        start = ix.SURFACE_FEATURE_COUNT + ix.FEATURES_PER_CUE * cue
        mean = sums[-1, cue] / (weight_sums[-1] + 1)
        for index in range(ix.FEATURES_PER_CUE):
            features[start + index] = mean
        features[start + 1] = sums[-2, cue] / (weight_sums[-2] + 1)
        for group in range(_SECTOR_COUNT + _ARC_COUNT):
            # A group with few visible points is shrunk towards the mean.
            group_mean = (sums[group, cue] + mean) / (weight_sums[group] + 1)
            index = start + (2 if group < _SECTOR_COUNT else 4)
            features[index], features[index + 1] = (
                min(features[index], group_mean),
                max(features[index + 1], group_mean),
            )


@kernel_helper
def _measure_coplanarity(
    scene: ObservedScene, first: tuple[int, int], second: tuple[int, int], threshold: float
) -> float:
    """Return from 0 to 1 how well the points at two (row, column) pixels lie on one smooth surface."""
    first_z, second_z, intrinsics, normals = scene.depth[first], scene.depth[second], scene.intrinsics, scene.normals
    if first_z == 0 or second_z == 0:
        return 0.0
    offset = (
        ((second[1] - intrinsics[2]) * second_z - (first[1] - intrinsics[2]) * first_z) / intrinsics[0],
        ((second[0] - intrinsics[3]) * second_z - (first[0] - intrinsics[3]) * first_z) / intrinsics[1],
        1.0 * second_z - first_z,
    )
    cosine = distance = 0.0
    for axis in range(3):
        first_component, second_component = normals[first[0], first[1], axis], normals[second[0], second[1], axis]
        cosine += first_component * second_component
        distance += offset[axis] * (first_component + second_component) / 2
    return saturate(3 * cosine - 1.8) * saturate(1.5 - abs(distance) / threshold)
