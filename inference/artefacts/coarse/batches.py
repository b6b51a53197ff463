"""Training batches for the coarse stage.

All features are computed here, where data loader processes can do it. The loss then runs on the device without waiting
for the CPU, at the cost of describing a sample of all patches instead of the network's candidates.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from scanmend.inference.artefacts.analysis import CELL_SIZE, LOG_SIZE_DIVISOR, MIN_LARGE_CLUSTER_SIZE, analyse_scan
from scanmend.inference.artefacts.batching import convert_to_half, pool_cell_maximum
from scanmend.inference.artefacts.coarse.cell_features import COVERAGE_CHANNEL, EDGE_CHANNEL, compute_cell_features
from scanmend.inference.artefacts.coarse.patches import count_masked_points, list_patches
from scanmend.inference.artefacts.coarse.predictor import CoarsePredictor
from scanmend.inference.label_values import ARTEFACT, UNKNOWN
from scanmend.inference.training.examples import Example

_CROP_SHAPE = (576, 704)
"""Large enough to contain a wall of a bin with its floor and rim."""
_PATCHES_PER_SCAN = 1500
_EDGE_PRIORITY = 0.25
_INTERIOR_PRIORITY = 0.01
"""Sampling priority of patches at the edge of a large surface and inside one, where 1 is that of other patches."""
_INTENSITY_PROBABILITY = 0.45
"""The probability that a scan keeps its intensity, since many files lack it."""
_MAX_LOG_FOCAL_JITTER = 0.2


class CoarseBatch(NamedTuple):
    """B scans, padded to h x w cells, and N of their patches. Features are float16, which halves the transfer."""

    cells: np.ndarray
    """B x h x w x 20."""
    cell_targets: np.ndarray
    """B x h x w: whether a cell contains an artefact."""
    cell_mask: np.ndarray
    """B x h x w: whether a cell contributes to the loss."""
    patch_features: np.ndarray
    positions: np.ndarray
    """3 x N: each patch's scan, cell row and cell column."""
    components: np.ndarray
    """N indices below N, which are equal for the patches of one component."""
    patch_targets: np.ndarray
    """N fractions of artefacts among a patch's labelled points."""
    labelled_counts: np.ndarray
    sampling_weights: np.ndarray
    """N inverse sampling probabilities."""


def create_batch(examples: Sequence[Example], predictor: CoarsePredictor, rng: np.random.Generator) -> CoarseBatch:
    """Augment `examples` and compute their features."""
    batches = [_create_single_batch(_augment_example(example, rng), predictor, rng) for example in examples]
    height, width = np.max([batch.cell_targets.shape[1:] for batch in batches], axis=0)
    patch_offset = 0
    for scan_index, batch in enumerate(batches):
        batch.positions[0] = scan_index
        batch.components[:] += patch_offset
        patch_offset += len(batch.components)

    def stack_images(name: str) -> np.ndarray:
        images = [getattr(batch, name)[0] for batch in batches]
        stack = np.zeros((len(images), height, width, *images[0].shape[2:]), images[0].dtype)
        for padded, image in zip(stack, images, strict=True):
            padded[: image.shape[0], : image.shape[1]] = image
        return stack

    patch_fields = ("patch_features", "components", "patch_targets", "labelled_counts", "sampling_weights")
    return CoarseBatch(
        **{name: stack_images(name) for name in ("cells", "cell_targets", "cell_mask")},
        **{name: np.concatenate([getattr(batch, name) for batch in batches]) for name in patch_fields},
        positions=np.hstack([batch.positions for batch in batches]),
    )


def _create_single_batch(example: Example, predictor: CoarsePredictor, rng: np.random.Generator) -> CoarseBatch:
    scan = analyse_scan(example.depth, example.focal_length, example.intensity)
    cells, summaries = compute_cell_features(scan)
    valid = scan.labels > 0
    assert example.artefacts is not None
    is_artefact, is_unknown = (example.artefacts == ARTEFACT) & valid, (example.artefacts == UNKNOWN) & valid
    has_artefact, has_unknown, has_point = (
        pool_cell_maximum(mask.view(np.uint8)) > 0 for mask in (is_artefact, is_unknown, valid)
    )

    first_indices, point_counts = list_patches(scan.labels, has_point, predictor.patch_size)
    rows, columns = np.array(np.divmod(first_indices, valid.shape[1])) // CELL_SIZE
    labels = scan.labels.ravel()[first_indices]
    priority = np.where(cells[rows, columns, COVERAGE_CHANNEL] < 1, _EDGE_PRIORITY, _INTERIOR_PRIORITY)
    is_large = scan.log_sizes[:, 0] > np.log(MIN_LARGE_CLUSTER_SIZE) / LOG_SIZE_DIVISOR
    priority[~is_large[labels] | has_artefact[rows, columns] | (cells[rows, columns, EDGE_CHANNEL] > 0)] = 1
    probability = np.minimum(priority * _PATCHES_PER_SCAN / max(priority.sum(), 1), 1)
    selected = np.flatnonzero(rng.random(len(probability)) < probability)
    first_indices = first_indices[selected]
    artefact_counts, unknown_counts = (
        count_masked_points(scan.labels, first_indices, predictor.patch_size, mask)
        for mask in (is_artefact, is_unknown)
    )
    labelled_counts = point_counts[selected] - unknown_counts
    return CoarseBatch(
        cells=convert_to_half(cells)[None],
        cell_targets=has_artefact[None],
        cell_mask=(has_artefact | (has_point & ~has_unknown))[None],
        patch_features=convert_to_half(predictor.compute_patch_features(scan, summaries, first_indices)),
        positions=np.array([np.zeros_like(selected), rows[selected], columns[selected]]),
        components=np.unique(labels[selected], return_inverse=True)[1],
        patch_targets=(artefact_counts / labelled_counts.clip(1)).astype(np.float32),
        labelled_counts=labelled_counts.astype(np.float32),
        sampling_weights=(1 / probability[selected]).astype(np.float32),
    )


def _augment_example(example: Example, rng: np.random.Generator) -> Example:
    top, left = (
        rng.integers(max(size - crop, 0) + 1) for size, crop in zip(example.depth.shape, _CROP_SHAPE, strict=True)
    )
    window = np.s_[top : top + _CROP_SHAPE[0], left : left + _CROP_SHAPE[1]]
    example = replace(example, parts=None).map_images(lambda image: image[window])
    example = example.flip_randomly(rng, 0)  # A sensor's errors are anisotropic, so the scan is never transposed.
    intensity = example.intensity if rng.random() < _INTENSITY_PROBABILITY else None
    if intensity is not None:
        # Many scanners take their image with another camera and light, so it says little about the fringes.
        noise = cv2.resize(rng.random(tuple(rng.integers(2, 60, 2)), np.float32) * 255, intensity.shape[::-1])
        noise_weight = float(rng.choice([0, rng.random(), 1]))
        intensity = cv2.addWeighted(intensity, 1 - noise_weight, noise.astype(np.uint8), noise_weight, 0)
    focal_factor = np.exp(rng.uniform(-_MAX_LOG_FOCAL_JITTER, _MAX_LOG_FOCAL_JITTER))
    return replace(example, focal_length=example.focal_length * focal_factor, intensity=intensity)
