"""Group fragments into instances. The trained weights depend on every scale factor in the features of this module."""

from dataclasses import dataclass

import numpy as np

from scanmend.inference.parts.features import decode_normals
from scanmend.inference.parts.fragments import (
    AREA,
    BOUNDARY,
    FOREGROUND,
    LOG_DEPTH,
    NORMAL,
    POSITION,
    VOTE_SQUARED,
    VOTE_X,
    VOTE_Y,
    Fragments,
)

PAIR_FEATURE_COUNT = 21
GROUP_FEATURE_COUNT = 8
_REFERENCE_SIZE = 0.05
"""The size, in metres, whose log size feature is 0."""


@dataclass(frozen=True, kw_only=True)
class PairConfig:
    """Criteria, in pixels, of which two fragments must meet one to be scored as a pair."""

    max_adjacent_gap: float = 2
    """Gap between bounding boxes up to which any two fragments are paired."""
    max_coincident_vote_distance: float = 10
    """Distance between mean centre votes below which any two fragments are paired."""
    max_gap: float = 10
    """With `max_vote_distance`, limits that must both hold. Each grows with the fragments' sizes."""
    max_vote_distance: float = 20
    min_occluded_continuity: float = 1
    """Summed continuity of occluded bridges above which any two fragments are paired."""
    pixels_per_pair: int = 24
    """Limits the pair count in a noisy image, by dropping the pairs of the smallest fragments."""


def select_pairs(
    fragments: Fragments, is_required: np.ndarray | bool = False, *, config: PairConfig
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return P candidate pairs as the indices of the larger and of the smaller fragment, and their P x 21 features.

    The pairs in the K x K mask `is_required` are candidates, whatever the criteria in `config`.
    """
    boxes = fragments.boxes
    means, sizes = fragments.sums / fragments.areas[:, None], np.sqrt(fragments.areas)
    directed_gaps = np.maximum(boxes[:, None, 0] + boxes[:, 2], boxes[:, None, 1] + boxes[:, 3])
    gaps = np.maximum(directed_gaps, directed_gaps.T).clip(0)
    vote_distances = np.hypot(means[:, None, VOTE_X] - means[:, VOTE_X], means[:, None, VOTE_Y] - means[:, VOTE_Y])
    is_candidate = (gaps <= config.max_adjacent_gap) | (vote_distances < config.max_coincident_vote_distance)
    is_candidate |= (gaps < config.max_gap + 2 * sizes) & (vote_distances < config.max_vote_distance + sizes[:, None])
    is_candidate |= config.min_occluded_continuity < fragments.bridge_sums[..., 2].T
    is_candidate |= is_required
    max_pair_count = fragments.labels.size // config.pixels_per_pair + 1
    smaller, larger = np.argwhere(np.tril(is_candidate, -1))[:max_pair_count].T.copy()
    features = _compute_pair_features(
        fragments, larger, smaller, gaps[larger, smaller], vote_distances[larger, smaller]
    )
    return larger, smaller, features


def _compute_pair_features(
    fragments: Fragments, larger: np.ndarray, smaller: np.ndarray, gaps: np.ndarray, vote_distances: np.ndarray
) -> np.ndarray:
    """Return the P x 21 geometric inputs of the affinity head."""
    means, sizes = fragments.sums / fragments.areas[:, None], np.sqrt(fragments.areas)
    contact_lengths, boundary_sums, depth_step_sums = fragments.contacts[larger, smaller].T
    offsets = means[smaller, POSITION : POSITION + 3] - means[larger, POSITION : POSITION + 3]
    distances = np.hypot(offsets[:, 0], offsets[:, 1])
    normals = decode_normals(means[:, NORMAL : NORMAL + 3])
    vote_deviations = _compute_vote_deviations(means)
    lengths = (
        sizes[larger],
        sizes[smaller],
        contact_lengths,
        gaps,
        vote_distances,
        distances,
        np.abs((normals[larger] * offsets).sum(axis=1)),
        np.abs((normals[smaller] * offsets).sum(axis=1)),
        vote_deviations[larger],
        vote_deviations[smaller],
        10 * np.linalg.norm(normals[larger] - normals[smaller], axis=1),
        8 * vote_distances / (distances + 1),
    )
    boundary_odds = (boundary_sums + 0.01) / (contact_lengths - boundary_sums + 0.01)
    contact_features = (
        contact_lengths > 0,
        np.log(boundary_odds) / 2,
        2 * depth_step_sums / contact_lengths.clip(1),
        np.arcsinh(offsets[:, 2] / 5) / 2,
    )
    bridge_counts, continuity, occluded_continuity = fragments.bridge_sums[larger, smaller].T
    bridge_features = (
        np.log1p(continuity),
        np.log1p(occluded_continuity),
        3 * continuity / (bridge_counts + 2),
        3 * occluded_continuity / (bridge_counts + 2),
        3 * occluded_continuity / sizes[smaller],
    )
    return np.column_stack([*(np.log1p(lengths) - 2), *contact_features, *bridge_features]).astype(np.float32)


def merge_fragments(areas: np.ndarray, larger: np.ndarray, smaller: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """Return the group index, from 0, of each of K fragments with these `areas`, by agglomerative clustering.

    Pairs are visited in order of decreasing affinity `logits`. Two groups merge if the area-weighted affinity of all
    the pairs between them is positive.
    """
    affinities = np.zeros((len(areas), len(areas)), np.float32)
    affinities[larger, smaller] = np.tanh(logits / 2) * np.sqrt(areas[larger] * areas[smaller])
    affinities += affinities.T
    groups = np.arange(len(areas))
    for pair in np.argsort(-logits)[: np.count_nonzero(logits > 0)]:
        target, source = groups[larger[pair]], groups[smaller[pair]]
        if target != source and affinities[target, source] > 0:
            affinities[target] += affinities[source]
            affinities[:, target] += affinities[:, source]
            groups[groups == source] = target
    return np.unique(groups, return_inverse=True)[1]


def compute_group_features(
    fragments: Fragments, groups: np.ndarray, larger: np.ndarray, smaller: np.ndarray, logits: np.ndarray
) -> np.ndarray:
    """Return the G x 8 inputs of the mask quality head, from K group indices and the affinity `logits` of P pairs."""
    group_count = groups.max() + 1
    sums = np.zeros((group_count, fragments.sums.shape[1]))
    np.add.at(sums, groups, fragments.sums)
    areas = sums[:, AREA]
    means = sums / areas[:, None]
    is_merged = groups[larger] == groups[smaller]
    error_areas = fragments.areas[smaller] / (1 + np.exp(np.where(is_merged, logits, -logits).clip(-30, 30)))
    merge_errors = np.bincount(groups[larger], error_areas * is_merged, group_count)
    split_errors = sum(np.bincount(groups[end], error_areas * ~is_merged, group_count) for end in (larger, smaller))
    vote_deviations = _compute_vote_deviations(means)
    lengths = np.sqrt(areas), vote_deviations, 30 * vote_deviations / np.sqrt(areas), np.bincount(groups) * 2.0
    fractions = merge_errors / areas, split_errors / areas, 1 - means[:, FOREGROUND], means[:, BOUNDARY]
    return np.column_stack([*(np.log1p(lengths) - 2), *(2 * np.sqrt(np.clip(fractions, 0, 2)))]).astype(np.float32)


def compute_log_sizes(fragments: Fragments, groups: np.ndarray, focal_length: float) -> np.ndarray:
    """Return G x 2 log metric sizes: the square root of each group's area, and its bounding box diagonal.

    The classifier needs them because only size distinguishes an M6 nut from an M8. `focal_length` is in pixels.
    """
    areas = np.bincount(groups, fragments.areas)
    boxes = np.full((len(areas), 4), 1e6)
    np.minimum.at(boxes, groups, fragments.boxes)
    diagonals = np.hypot(*(1 - boxes[:, :2] - boxes[:, 2:]).T)
    mean_log_depths = np.bincount(groups, fragments.sums[:, LOG_DEPTH]) / areas / focal_length
    log_pixel_sizes = mean_log_depths - np.log(focal_length * _REFERENCE_SIZE)
    return (2 * (np.log([np.sqrt(areas), diagonals]) + log_pixel_sizes)).T.astype(np.float32)


def _compute_vote_deviations(means: np.ndarray) -> np.ndarray:
    """Return the standard deviation of the centre votes in pixels, from N x 12 `means` of `Fragments.sums`."""
    return np.sqrt((means[:, VOTE_SQUARED] - means[:, VOTE_X] ** 2 - means[:, VOTE_Y] ** 2).clip(0))
