"""Training batches for the refinement stage."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scanmend.inference.artefacts.refinement import features
from scanmend.inference.artefacts.refinement.tiles import GOOD, Tile

_PIXELS_PER_TILE = 700
_INTENSITY_DROPOUT = 0.15
_CONFIDENCE_DROPOUT = 0.75
"""Probabilities of hiding an input from a tile, since many files lack it."""
_ARTEFACT_COUNT_OFFSET = 1500
"""A tile's loss is divided by its artefact count plus this, so that a few very bad scans do not dominate."""


class RefinementBatch(NamedTuple):
    """B tiles and N of their pixels. The fields are those of `Tile`."""

    context: np.ndarray
    cell_classes: np.ndarray
    features: np.ndarray
    tile_indices: np.ndarray
    classes: np.ndarray
    weights: np.ndarray
    """N factors of each pixel's loss."""
    is_rehearsal: np.ndarray
    """B: whether a tile's targets are the teacher's outputs."""


def create_batch(tiles: Sequence[Tile], is_rehearsal: Sequence[bool], rng: np.random.Generator) -> RefinementBatch:
    """Subsample the pixels of `tiles`, and hide optional inputs at random."""
    samples = [_subsample_tile(tile, rng) for tile in tiles]
    return RefinementBatch(
        context=np.stack([sample.context for sample in samples]),
        cell_classes=np.stack([sample.cell_classes for sample in samples]),
        features=np.concatenate([sample.features for sample in samples]),
        tile_indices=np.repeat(np.arange(len(samples)), [len(sample.classes) for sample in samples]),
        classes=np.concatenate([sample.classes for sample in samples]).astype(np.int64),
        weights=np.concatenate([sample.weights for sample in samples]),
        is_rehearsal=np.array(is_rehearsal),
    )


def _subsample_tile(tile: Tile, rng: np.random.Generator) -> Tile:
    selected = rng.permutation(len(tile.classes))[:_PIXELS_PER_TILE]
    context, pixel_features = tile.context.copy(), tile.features[selected]
    if rng.random() < _INTENSITY_DROPOUT:
        context[..., features.CONTEXT_INTENSITY_CHANNELS] = pixel_features[:, features.PIXEL_INTENSITY_CHANNELS] = 0
    if rng.random() < _CONFIDENCE_DROPOUT:
        context[..., features.CONTEXT_CONFIDENCE_CHANNELS] = pixel_features[:, features.PIXEL_CONFIDENCE_CHANNELS] = 0
    artefact_count = float(tile.weights[tile.classes > GOOD].sum())
    scale = len(tile.classes) / max(len(selected), 1) / (artefact_count + _ARTEFACT_COUNT_OFFSET)
    return Tile(
        context,
        tile.cell_classes,
        pixel_features,
        tile.classes[selected],
        tile.weights[selected] * scale,
    )
