"""The inputs of the linker, which joins the distant pieces of a part. Its weights depend on every scale factor here."""

from typing import NamedTuple

import numpy as np

from scanmend.inference.parts.features import NetworkInput
from scanmend.inference.parts.fragments import BOUNDARY, FOREGROUND, POSITION, Fragments
from scanmend.inference.parts.shape_moments import ShapeDescriptors, compute_moments, describe_shapes

NODE_FEATURE_COUNT = 21
LINK_FEATURE_COUNT = 29
_AXIAL_CANDIDATE_COUNT = 5
"""Each fragment is paired with this many others that lie nearest to its principal axis."""
_MIN_AXIAL_AREA = 30
"""In pixels. A smaller fragment has no reliable axis."""
_AXIAL_REACH = 5
"""Distances along the principal axis count this many times less, relative to the deviation along it."""
_PATH_FRACTIONS = (np.arange(20) + 0.5) / 20
_DEPTH_MARGIN = 2
"""A surface is in front of another, or behind it, if their log depths differ by this much."""
_NO_DATA_CHANNEL, _PLANE_HEIGHT_CHANNELS = 11, slice(8, 10)
_MAX_REFERENCE_COUNT = 100
"""Shapes are compared with at most this many of the largest fragments."""
_SIMILARITY_BANDWIDTH = 0.12
"""Of the kernel that compares two shapes' log deviations."""


class FragmentShapes(NamedTuple):
    """The 3D shapes of K fragments."""

    moments: np.ndarray
    support_points: np.ndarray
    descriptors: ShapeDescriptors
    outline_fractions: np.ndarray
    """K x 5 fractions of each outline that are occluded, occluding, flush, next to no data, and at the image's edge."""


def measure_shapes(fragments: Fragments, network_input: NetworkInput) -> FragmentShapes:
    """Measure the shapes and outlines of `fragments`."""
    moments, support_points = compute_moments(fragments, network_input)
    return FragmentShapes(
        moments, support_points, describe_shapes(moments), _classify_outlines(fragments, network_input)
    )


def select_axial_pairs(fragments: Fragments, shapes: FragmentShapes) -> np.ndarray:
    """Return a symmetric K x K mask of the pairs in which one fragment lies on the extension of the other."""
    is_candidate = np.zeros((len(fragments.areas),) * 2, bool)
    count = int(np.count_nonzero(fragments.areas >= _MIN_AXIAL_AREA))
    if count < 2:
        return is_candidate
    centroids, deviations, axes = (field[:count] for field in shapes.descriptors[:3])
    lateral_scales = deviations[:, 1] + 1
    scales = np.column_stack([lateral_scales, lateral_scales, _AXIAL_REACH * (deviations[:, 2] + 1)])
    whitening = (axes / scales[:, None]).astype(np.float32)
    offsets = centroids.astype(np.float32) @ whitening - (centroids[:, None] @ whitening).astype(np.float32)
    distances = np.einsum("abi,abi->ab", offsets, offsets)
    neighbour_count = min(_AXIAL_CANDIDATE_COUNT, count - 1)  # the nearest is the fragment itself
    nearest_indices = np.argpartition(distances, neighbour_count, axis=1)[:, : neighbour_count + 1]
    is_candidate[np.arange(count)[:, None], nearest_indices] = True
    return is_candidate | is_candidate.T


def compute_node_features(fragments: Fragments, shapes: FragmentShapes, network_input: NetworkInput) -> np.ndarray:
    """Return the K x 21 features of each fragment on its own, and relative to the rest of the scene."""
    means = fragments.sums / fragments.areas[:, None]
    columns, rows = means[:, POSITION : POSITION + 2].astype(int).T
    return np.column_stack(
        [
            np.log(fragments.areas) / 2 - 2.5,
            _encode_shapes(shapes.descriptors),
            2 * np.sqrt(shapes.outline_fractions),
            2 * np.sqrt(1 - means[:, FOREGROUND].clip(0, 1)),
            2 * np.sqrt(means[:, BOUNDARY]),
            network_input.features[rows, columns, _PLANE_HEIGHT_CHANNELS],
            _compare_with_scene(shapes.descriptors, fragments.areas, np.arange(len(means))[:, None], fragments, shapes),
        ]
    ).astype(np.float32)


def compute_link_features(
    fragments: Fragments, shapes: FragmentShapes, network_input: NetworkInput, larger: np.ndarray, smaller: np.ndarray
) -> np.ndarray:
    """Return the P x 29 features of the P pairs of fragments with the indices `larger` and `smaller`."""
    members, areas = shapes.descriptors, fragments.areas
    unions = describe_shapes(shapes.moments[larger] + shapes.moments[smaller])
    union_areas = areas[larger] + areas[smaller]
    larger_fractions = (areas[larger] / union_areas)[:, None]
    member_codes, union_codes = _encode_shapes(members), _encode_shapes(unions)
    mean_codes = larger_fractions * member_codes[larger] + (1 - larger_fractions) * member_codes[smaller]
    offsets = members.centroids[smaller] - members.centroids[larger]
    axial_features = []
    for indices in (larger, smaller):
        local_offsets = np.abs(np.einsum("pi,pij->pj", offsets, members.axes[indices]))
        axial_features.append(np.log1p(np.hypot(*local_offsets[:, :2].T) / (members.deviations[indices, 1] + 1)) - 1)
        axial_features.append(np.log1p(local_offsets[:, 0]) - 2)
    axis_cosines = np.einsum("pi,pi->p", members.axes[larger, :, 2], members.axes[smaller, :, 2])
    support_offsets = shapes.support_points[larger, :, None] - shapes.support_points[smaller, None]
    gaps = np.sqrt(np.einsum("pabi,pabi->pab", support_offsets, support_offsets).min(axis=(1, 2), initial=np.inf))
    return np.column_stack(
        [
            union_codes,
            3 * (union_codes - mean_codes),
            *axial_features,
            np.log(1.003 - axis_cosines**2) / 2 + 1,
            np.log1p(gaps) - 2,
            2 * np.log((members.deviations[larger, 1] + 1) / (members.deviations[smaller, 1] + 1)),
            _classify_paths(fragments, network_input, larger, smaller),
            _compare_with_scene(unions, union_areas, np.column_stack([larger, smaller]), fragments, shapes),
        ]
    ).astype(np.float32)


def _encode_shapes(descriptors: ShapeDescriptors) -> np.ndarray:
    """Return N x 6 logarithmic features of N shapes."""
    return np.column_stack(
        [
            np.log(descriptors.deviations + 0.5) - (0.5, 1.5, 2),
            np.log(descriptors.normal_deviations + 0.02) + 2,
            np.log(descriptors.revolution_residuals + 0.1),
        ]
    )


def _compare_with_scene(
    descriptors: ShapeDescriptors,
    areas: np.ndarray,
    member_indices: np.ndarray,
    fragments: Fragments,
    shapes: FragmentShapes,
) -> np.ndarray:
    """Return N x 5 features that compare N shapes with the fragments other than their N x M `member_indices`.

    The parts in a bin are usually copies, so a complete part resembles the unoccluded fragments, and none is longer.
    """
    reference_areas = fragments.areas[:_MAX_REFERENCE_COUNT]
    is_other = (member_indices[..., None] != np.arange(len(reference_areas))).all(axis=1)
    visibility = 1 - shapes.outline_fractions[:_MAX_REFERENCE_COUNT, [0, 4]].sum(axis=1)
    weights = is_other * (reference_areas * visibility**2).astype(np.float32)
    weights /= weights.sum(axis=1, keepdims=True) + 1
    log_sizes = np.log(descriptors.deviations[:, 1:] + 1).astype(np.float32)
    reference_log_sizes = np.log(shapes.descriptors.deviations[:_MAX_REFERENCE_COUNT, 1:] + 1).astype(np.float32)
    width_ratios, length_ratios = log_sizes.T[..., None] - reference_log_sizes.T[:, None]
    similarities = np.exp(-0.5 * (width_ratios**2 + length_ratios**2) / _SIMILARITY_BANDWIDTH**2)
    return np.column_stack(
        [
            3 * np.sqrt((weights * similarities).sum(axis=1)),
            2 * np.sqrt((weights * (length_ratios < _SIMILARITY_BANDWIDTH / 2)).sum(axis=1)),
            (weights * length_ratios).sum(axis=1),
            (weights * width_ratios).sum(axis=1),
            (weights.sum(axis=1) * np.log(areas) - weights @ np.log(reference_areas)) / 2,
        ]
    )


def _classify_paths(
    fragments: Fragments, network_input: NetworkInput, larger: np.ndarray, smaller: np.ndarray
) -> np.ndarray:
    """Return P x 5 features of the line between each pair's centroids.

    They are the fractions of it that are on the pair, occluded, in free space, flush with another surface, and without
    data. A line through free space is evidence against one solid part.
    """
    positions = fragments.sums[:, POSITION : POSITION + 3] / fragments.areas[:, None]
    paths = positions[larger, None] + _PATH_FRACTIONS[:, None] * (positions[smaller] - positions[larger])[:, None]
    columns, rows = np.rint(paths[..., :2]).astype(int).transpose(2, 0, 1)
    labels = fragments.labels[rows, columns]
    depth_offsets = network_input.log_depth[rows, columns] - paths[..., 2]
    categories = np.select(
        [
            (labels == larger[:, None]) | (labels == smaller[:, None]),
            network_input.features[rows, columns, _NO_DATA_CHANNEL] > 0,
            depth_offsets < -_DEPTH_MARGIN,
            depth_offsets > _DEPTH_MARGIN,
        ],
        [0, 4, 1, 2],
        3,
    )
    return 2 * np.sqrt((categories[..., None] == np.arange(5)).mean(axis=1))


def _classify_outlines(fragments: Fragments, network_input: NetworkInput) -> np.ndarray:
    """Return `FragmentShapes.outline_fractions`."""
    height, width = fragments.labels.shape
    padded_labels = np.pad(fragments.labels, 1, constant_values=-1)
    counts = np.zeros(5 * len(fragments.areas))
    for step_y, step_x in ((0, 1), (0, -1), (1, 0), (-1, 0)):
        neighbours = padded_labels[1 + step_y : 1 + step_y + height, 1 + step_x : 1 + step_x + width]
        rows, columns = np.divmod(np.flatnonzero((fragments.labels != neighbours) & (fragments.labels >= 0)), width)
        # The second pixel outside the outline is used, because a sensor blurs depth edges.
        outer_rows, outer_columns = rows + 2 * step_y, columns + 2 * step_x
        is_outside = (outer_rows < 0) | (outer_rows >= height) | (outer_columns < 0) | (outer_columns >= width)
        outer_pixels = outer_rows.clip(0, height - 1), outer_columns.clip(0, width - 1)
        depth_steps = network_input.log_depth[outer_pixels] - network_input.log_depth[rows, columns]
        has_no_data = network_input.features[*outer_pixels, _NO_DATA_CHANNEL] > 0
        categories = np.select(
            [is_outside, has_no_data, depth_steps < -_DEPTH_MARGIN, depth_steps > _DEPTH_MARGIN], [4, 3, 0, 1], 2
        )
        counts += np.bincount(5 * fragments.labels[rows, columns] + categories, minlength=len(counts))
    return counts.reshape(-1, 5) / counts.reshape(-1, 5).sum(axis=1, keepdims=True)
